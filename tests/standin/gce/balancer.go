package gce

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"

	"leadline/tests/standin"
)

// routeController adds the calls that the controller manager makes.
func (c *Cloud) routeController(route func(method, path, permission string, serve http.HandlerFunc)) {
	route("GET", "/zones", "compute.zones.list", func(w http.ResponseWriter, _ *http.Request) {
		standin.Reply(w, http.StatusOK, standin.Object{"items": []standin.Object{{"name": Zone, "region": projectLink + "/regions/" + region}}})
	})
	route("GET", "/zones/"+Zone+"/instances", "compute.instances.list", func(w http.ResponseWriter, _ *http.Request) {
		standin.Reply(w, http.StatusOK, standin.Object{"items": c.Instances})
	})
	route("POST", "/global/operations/{name}/wait", "compute.globalOperations.get", c.getOperation)
	route("GET", "/global/firewalls/{name}", "compute.firewalls.get", func(w http.ResponseWriter, r *http.Request) {
		if i := slices.IndexFunc(c.Firewalls, func(f Firewall) bool { return f.Name == r.PathValue("name") }); i >= 0 {
			standin.Reply(w, http.StatusOK, c.Firewalls[i])
			return
		}
		notFound(w, r)
	})
	regional := "/regions/" + region
	for _, kind := range []string{regional + "/addresses", regional + "/targetPools", regional + "/forwardingRules", "/global/httpHealthChecks"} {
		permission := "compute." + path.Base(kind)
		route("POST", kind, permission+".create", c.createPart)
		route("GET", kind+"/{name}", permission+".get", c.servePart)
		route("DELETE", kind+"/{name}", permission+".delete", c.servePart)
	}
}

func (c *Cloud) createPart(w http.ResponseWriter, r *http.Request) {
	part := standin.Object{}
	if err := json.NewDecoder(r.Body).Decode(&part); err != nil {
		refuse(w, http.StatusBadRequest, "parseError", "Invalid JSON payload received.")
		return
	}
	if path.Base(r.URL.Path) == "addresses" && part["address"] == nil {
		part["address"] = fmt.Sprint("192.0.2.", c.NewID())
	}
	c.parts[fmt.Sprint(r.URL.Path, "/", part["name"])] = part
	c.startOperation(w, "", "")
}

func (c *Cloud) servePart(w http.ResponseWriter, r *http.Request) {
	switch part, found := c.parts[r.URL.Path]; {
	case !found:
		notFound(w, r)
	case r.Method == http.MethodDelete:
		delete(c.parts, r.URL.Path)
		c.startOperation(w, "", "")
	default:
		standin.Reply(w, http.StatusOK, part)
	}
}

// Balancers implements part of standin.Cloud.
func (c *Cloud) Balancers() string { return standin.Listed(&c.Server, c.parts) }
