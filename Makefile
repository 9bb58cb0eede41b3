.PHONY: generate
generate: ## Regenerate deep copies and CRDs
	go tool -modfile=cmd/tools/go.mod controller-gen object crd:allowDangerousTypes=true paths=./engine/apis/... output:crd:dir=engine/apis/crds
