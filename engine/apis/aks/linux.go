package aks

// LinuxOSConfig tunes the kernel.
type LinuxOSConfig struct {
	// SwapFileSize is a quantity such as 2Gi. It needs kubelet.failSwapOn to be false.
	SwapFileSize string `json:"swapFileSize,omitempty"`
	// +kubebuilder:validation:Enum=always;madvise;never
	TransparentHugePageEnabled string `json:"transparentHugePageEnabled,omitempty"`
	// +kubebuilder:validation:Enum=always;defer;"defer+madvise";madvise;never
	TransparentHugePageDefrag string   `json:"transparentHugePageDefrag,omitempty"`
	Sysctls                   *Sysctls `json:"sysctls,omitempty"`
}

// Sysctls are the kernel parameters that AKS allows, within the ranges that it allows.
type Sysctls struct {
	// +kubebuilder:validation:Pattern=`^\d+ \d+$`
	NetIPv4IPLocalPortRange *string `json:"netIPv4IPLocalPortRange,omitempty"`
	NetIPv4TCPTwReuse       *bool   `json:"netIPv4TCPTwReuse,omitempty"`
	// +kubebuilder:validation:Minimum=65536
	// +kubebuilder:validation:Maximum=6553500
	FsAioMaxNr *int32 `json:"fsAioMaxNr,omitempty"`
	// +kubebuilder:validation:Minimum=8192
	// +kubebuilder:validation:Maximum=12000500
	FsFileMax *int32 `json:"fsFileMax,omitempty"`
	// +kubebuilder:validation:Minimum=781250
	// +kubebuilder:validation:Maximum=2097152
	FsInotifyMaxUserWatches *int32 `json:"fsInotifyMaxUserWatches,omitempty"`
	// +kubebuilder:validation:Minimum=8192
	// +kubebuilder:validation:Maximum=20000500
	FsNrOpen *int32 `json:"fsNrOpen,omitempty"`
	// +kubebuilder:validation:Minimum=20
	// +kubebuilder:validation:Maximum=513785
	KernelThreadsMax *int32 `json:"kernelThreadsMax,omitempty"`
	// +kubebuilder:validation:Minimum=1000
	// +kubebuilder:validation:Maximum=3240000
	NetCoreNetdevMaxBacklog *int32 `json:"netCoreNetdevMaxBacklog,omitempty"`
	// +kubebuilder:validation:Minimum=20480
	// +kubebuilder:validation:Maximum=4194304
	NetCoreOptmemMax *int32 `json:"netCoreOptmemMax,omitempty"`
	// +kubebuilder:validation:Minimum=212992
	// +kubebuilder:validation:Maximum=134217728
	NetCoreRmemDefault *int32 `json:"netCoreRmemDefault,omitempty"`
	// +kubebuilder:validation:Minimum=212992
	// +kubebuilder:validation:Maximum=134217728
	NetCoreRmemMax *int32 `json:"netCoreRmemMax,omitempty"`
	// +kubebuilder:validation:Minimum=4096
	// +kubebuilder:validation:Maximum=3240000
	NetCoreSomaxconn *int32 `json:"netCoreSomaxconn,omitempty"`
	// +kubebuilder:validation:Minimum=212992
	// +kubebuilder:validation:Maximum=134217728
	NetCoreWmemDefault *int32 `json:"netCoreWmemDefault,omitempty"`
	// +kubebuilder:validation:Minimum=212992
	// +kubebuilder:validation:Maximum=134217728
	NetCoreWmemMax *int32 `json:"netCoreWmemMax,omitempty"`
	// +kubebuilder:validation:Minimum=128
	// +kubebuilder:validation:Maximum=80000
	NetIPv4NeighDefaultGcThresh1 *int32 `json:"netIPv4NeighDefaultGcThresh1,omitempty"`
	// +kubebuilder:validation:Minimum=512
	// +kubebuilder:validation:Maximum=90000
	NetIPv4NeighDefaultGcThresh2 *int32 `json:"netIPv4NeighDefaultGcThresh2,omitempty"`
	// +kubebuilder:validation:Minimum=1024
	// +kubebuilder:validation:Maximum=100000
	NetIPv4NeighDefaultGcThresh3 *int32 `json:"netIPv4NeighDefaultGcThresh3,omitempty"`
	// +kubebuilder:validation:Minimum=5
	// +kubebuilder:validation:Maximum=120
	NetIPv4TCPFinTimeout *int32 `json:"netIPv4TCPFinTimeout,omitempty"`
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=90
	NetIPv4TCPKeepaliveIntvl *int32 `json:"netIPv4TCPKeepaliveIntvl,omitempty"`
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=15
	NetIPv4TCPKeepaliveProbes *int32 `json:"netIPv4TCPKeepaliveProbes,omitempty"`
	// +kubebuilder:validation:Minimum=30
	// +kubebuilder:validation:Maximum=432000
	NetIPv4TCPKeepaliveTime *int32 `json:"netIPv4TCPKeepaliveTime,omitempty"`
	// +kubebuilder:validation:Minimum=128
	// +kubebuilder:validation:Maximum=3240000
	NetIPv4TCPMaxSynBacklog *int32 `json:"netIPv4TCPMaxSynBacklog,omitempty"`
	// +kubebuilder:validation:Minimum=8000
	// +kubebuilder:validation:Maximum=1440000
	NetIPv4TCPMaxTwBuckets *int32 `json:"netIPv4TCPMaxTwBuckets,omitempty"`
	// +kubebuilder:validation:Minimum=65536
	// +kubebuilder:validation:Maximum=524288
	NetNetfilterNfConntrackBuckets *int32 `json:"netNetfilterNfConntrackBuckets,omitempty"`
	// +kubebuilder:validation:Minimum=131072
	// +kubebuilder:validation:Maximum=2097152
	NetNetfilterNfConntrackMax *int32 `json:"netNetfilterNfConntrackMax,omitempty"`
	// +kubebuilder:validation:Minimum=65530
	// +kubebuilder:validation:Maximum=262144
	VMMaxMapCount *int32 `json:"vmMaxMapCount,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	VMSwappiness *int32 `json:"vmSwappiness,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	VMVfsCachePressure *int32 `json:"vmVfsCachePressure,omitempty"`
}
