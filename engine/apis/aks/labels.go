package aks

import (
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// The labels that describe a size.
const (
	LabelSKUName               = "karpenter.azure.com/sku-name"
	LabelSKUFamily             = "karpenter.azure.com/sku-family"
	LabelSKUSeries             = "karpenter.azure.com/sku-series"
	LabelSKUVersion            = "karpenter.azure.com/sku-version"
	LabelSKUCPU                = "karpenter.azure.com/sku-cpu"
	LabelSKUMemory             = "karpenter.azure.com/sku-memory"
	LabelAcceleratedNetworking = "karpenter.azure.com/sku-networking-accelerated"
	LabelPremiumStorage        = "karpenter.azure.com/sku-storage-premium-capable"
	LabelEphemeralOSMaxSize    = "karpenter.azure.com/sku-storage-ephemeralos-maxsize"
	LabelUltraSSD              = "karpenter.azure.com/sku-storage-ultra-ssd"
	LabelGPUName               = "karpenter.azure.com/sku-gpu-name"
	LabelGPUManufacturer       = "karpenter.azure.com/sku-gpu-manufacturer"
	LabelGPUCount              = "karpenter.azure.com/sku-gpu-count"
	LabelAKSCPU                = "kubernetes.azure.com/sku-cpu"
	LabelAKSMemory             = "kubernetes.azure.com/sku-memory"
)

// The labels that describe an offering, a node class or the cluster.
const (
	LabelPlacementScope    = "karpenter.azure.com/placement-scope"
	LabelNodeClass         = "karpenter.azure.com/aksnodeclass"
	LabelPriority          = "kubernetes.azure.com/priority"
	LabelScaleSetPriority  = "kubernetes.azure.com/scalesetpriority"
	LabelMode              = "kubernetes.azure.com/mode"
	LabelOSSKU             = "kubernetes.azure.com/os-sku"
	LabelFIPS              = "kubernetes.azure.com/fips_enabled"
	LabelCluster           = "kubernetes.azure.com/cluster"
	LabelAgentPool         = "kubernetes.azure.com/agentpool"
	LabelKubeletIdentity   = "kubernetes.azure.com/kubelet-identity-client-id"
	LabelDataplane         = "kubernetes.azure.com/ebpf-dataplane"
	LabelArtifactStreaming = "kubernetes.azure.com/artifactstreaming-enabled"
	LabelDiskZone          = "topology.disk.csi.azure.com/zone"
)

// NoZone is the zone label of a VM that has none.
const NoZone = "0"

// Karpenter's validation and label aliases live in package variables that a provider extends.
func init() {
	karpv1.WellKnownLabels.Insert(LabelSKUName, LabelSKUFamily, LabelSKUSeries, LabelSKUVersion, LabelSKUCPU,
		LabelSKUMemory, LabelAcceleratedNetworking, LabelPremiumStorage, LabelEphemeralOSMaxSize, LabelUltraSSD,
		LabelGPUName, LabelGPUManufacturer, LabelGPUCount, LabelAKSCPU, LabelAKSMemory, LabelPlacementScope,
		LabelPriority, LabelScaleSetPriority, LabelMode, LabelOSSKU, LabelFIPS, LabelCluster)
	karpv1.NormalizedLabels[LabelDiskZone] = corev1.LabelTopologyZone
}
