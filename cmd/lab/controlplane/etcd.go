package controlplane

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// putsPerTransaction stays under etcd's default limits of 128 operations and 1.5 MB.
const putsPerTransaction = 100

// etcdPut is an operation of etcd's JSON gateway.
type etcdPut struct {
	Put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	} `json:"request_put"`
}

// storeDirectly writes objects into the lab's own etcd as the API server would
// have. Through the API a Running pod takes two validated writes, and 20,000 take minutes.
func (cp *ControlPlane) storeDirectly(ctx context.Context, objs []client.Object) error {
	for batch := range slices.Chunk(objs, putsPerTransaction) {
		puts := make([]etcdPut, len(batch))
		for i, obj := range batch {
			var err error
			if puts[i].Put.Key, puts[i].Put.Value, err = cp.stored(obj); err != nil {
				return err
			}
		}
		if err := cp.transact(ctx, puts); err != nil {
			return fmt.Errorf("write to etcd: %w", err)
		}
	}
	return nil
}

func (cp *ControlPlane) stored(obj client.Object) (key, value []byte, err error) {
	gvk, err := cp.Client.GroupVersionKindFor(obj)
	if err != nil {
		return nil, nil, err
	}
	obj.GetObjectKind().SetGroupVersionKind(gvk)
	obj.SetUID(cmp.Or(obj.GetUID(), uuid.NewUUID()))
	obj.SetCreationTimestamp(cmp.Or(obj.GetCreationTimestamp(), metav1.Now()))
	obj.SetGeneration(1)
	prefix := strings.ToLower(gvk.Kind) + "s"
	if gvk.Kind == "Node" {
		prefix = "minions"
	}
	if builtin := !strings.Contains(gvk.Group, "."); builtin {
		value, err = runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), obj)
	} else {
		prefix = path.Join(gvk.Group, prefix)
		value, err = json.Marshal(obj)
	}
	return []byte(path.Join("/registry", prefix, obj.GetNamespace(), obj.GetName())), value, err
}

func (cp *ControlPlane) transact(ctx context.Context, puts []etcdPut) error {
	body, err := json.Marshal(map[string][]etcdPut{"success": puts})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, cp.etcdURL+"/v3/kv/txn", bytes.NewReader(body))
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", resp.Status, answer)
	}
	return err
}
