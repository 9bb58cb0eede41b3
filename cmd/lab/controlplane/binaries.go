package controlplane

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/joiner-aks/joiner/engine/sim"
)

var kubernetesPrograms = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}

// Root returns the directory of the checkout.
var Root = sync.OnceValues(func() (string, error) {
	return output("", "go", "list", "-m", "-f", "{{.Dir}}", "github.com/joiner-aks/joiner")
})

// Build compiles the main package in dir, which is relative to Root, into
// Root's bin/built, and returns its path. A process builds each only once.
func Build(dir string) (string, error) {
	build, _ := builds.LoadOrStore(dir, sync.OnceValues(func() (string, error) {
		root, err := Root()
		if err != nil {
			return "", err
		}
		program := filepath.Join(root, "bin", "built", filepath.Base(dir))
		_, err = output(filepath.Join(root, dir), "go", "build", "-o", program, ".")
		return program, err
	}))
	return build.(func() (string, error))()
}

var builds sync.Map

// programs maps the name of each control plane program, and kubectl, to its path.
var programs = sync.OnceValues(func() (map[string]string, error) {
	paths, err := findKubernetes()
	if err != nil {
		return nil, err
	}
	root, err := Root()
	if err != nil {
		return nil, err
	}
	// With -n, go builds the tool into its cache and prints where.
	paths["etcd"], err = output(filepath.Join(root, "cmd", "tools"), "go", "tool", "-n", "go.etcd.io/etcd/server/v3")
	return paths, err
})

func findKubernetes() (map[string]string, error) {
	version := strings.TrimPrefix(sim.Version, "v")
	return find("kubernetes-"+version, kubernetesPrograms, "kubernetes-server="+version, "kubernetes-client="+version)
}

// Helm returns the path of helm.
var Helm = sync.OnceValues(func() (string, error) {
	paths, err := find("helm", []string{"helm"}, "kubernetes-helm")
	return paths["helm"], err
})

// find returns the paths of programs: those on PATH, or else conda-forge's, installed once under a name.
func find(name string, programs []string, packages ...string) (map[string]string, error) {
	if paths, ok := lookPaths("", programs); ok {
		return paths, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	prefix := filepath.Join(cache, "joiner", name)
	if paths, ok := lookPaths(filepath.Join(prefix, "bin"), programs); ok {
		return paths, nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return nil, fmt.Errorf("the lab needs %s\nPut them on PATH, or install micromamba and they will be fetched from conda-forge", strings.Join(programs, ", "))
	}
	fmt.Fprintf(os.Stderr, "Installing %s into %s\n", name, prefix)
	if _, err := output("", "micromamba", append([]string{"create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge"}, packages...)...); err != nil {
		return nil, err
	}
	if paths, ok := lookPaths(filepath.Join(prefix, "bin"), programs); ok {
		return paths, nil
	}
	return nil, fmt.Errorf("micromamba left %s incomplete; delete it and try again", prefix)
}

// lookPaths finds all of programs in dir or, if that is empty, on PATH.
func lookPaths(dir string, programs []string) (map[string]string, bool) {
	paths := map[string]string{}
	for _, name := range programs {
		path, err := exec.LookPath(filepath.Join(dir, name))
		if err != nil {
			return nil, false
		}
		paths[name] = path
	}
	return paths, true
}

func output(dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(context.Background(), program, args...)
	cmd.Dir = dir
	out, err := cmd.Output()
	if exit := (*exec.ExitError)(nil); errors.As(err, &exit) {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, exit.Stderr)
	}
	return strings.TrimSpace(string(out)), err
}
