//go:build soak

package etcd

import "testing"

func TestSoakAnyOrderConverges(t *testing.T) { converge(t, 1000) }
