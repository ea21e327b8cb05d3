package kube

// DirectoryNamespace holds what nodes may know of each other's pods, to enforce NetworkPolicy.
const DirectoryNamespace = "leadline-pods"
