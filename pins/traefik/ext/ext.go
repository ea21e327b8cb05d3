// Package ext is where a build of Traefik may add fields to its configuration. This one adds none.
package ext

// HTTP is embedded in the HTTP configuration.
type HTTP struct{}

// Router is embedded in each router.
type Router struct{}
