package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/joiner-aks/joiner/engine/view"
)

var whyTypes = map[string]view.Type{"pod": view.PodRef, "pods": view.PodRef, "po": view.PodRef, "node": view.NodeRef, "nodes": view.NodeRef, "no": view.NodeRef,
	"nodeclaim": view.ClaimRef, "nodeclaim.karpenter.sh": view.ClaimRef, "nodepool": view.PoolRef, "nodepool.karpenter.sh": view.PoolRef, "pool": view.PoolRef}

func newWhyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "why pod/NAME | node/NAME | nodeclaim/NAME | nodepool/NAME", Args: takes(1, 2),
		Short: "Say why a pod waits, why a node has its size, and why it stays or went"}
	conn, out := addConnection(cmd), addOutput(cmd)
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if word, _, ok := strings.Cut(typed, "/"); ok {
			return conn.complete(whyTypes[word], word+"/")(cmd, args, typed)
		}
		return []string{"pod/", "node/", "nodeclaim/", "nodepool/"}, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		word, name, _ := strings.Cut(strings.Join(args, "/"), "/")
		ref := view.Ref{Type: whyTypes[strings.ToLower(word)], Name: name}
		if ref.Type == "" || name == "" {
			return usagef("ask about pod/NAME, node/NAME, nodeclaim/NAME or nodepool/NAME")
		}
		return conn.withEngine(cmd, true, func(ctx context.Context, s *session) error {
			v, err := s.settled(ctx)
			if err != nil {
				return err
			}
			if ref.Type == view.PodRef && !strings.Contains(name, "/") {
				ref.Name = s.Namespace() + "/" + name
			}
			e, err := s.Why(ctx, ref)
			if err != nil {
				return err
			}
			return out.print(cmd.OutOrStdout(), e, func(t *table) {
				t.line("%s %s: %s", ref.Type, ref.Name, e.Answer)
				for _, detail := range e.Details {
					t.line("  %s", detail)
				}
				if e.Launch != nil {
					printRanking(t, e.Launch)
					t.line("%s", pricesLine(v.Banner))
				}
			})
		})
	}
	return cmd
}
