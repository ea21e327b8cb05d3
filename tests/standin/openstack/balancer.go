package openstack

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"leadline/tests/standin"
)

// ExternalNetwork has the floating addresses.
const ExternalNetwork = "network-outside"

// balancer is one of Octavia's, made whole in one call.
type balancer struct {
	ID        string           `json:"id"`
	Name      string           `json:"name"`
	Provider  string           `json:"provider"`
	Status    string           `json:"provisioning_status"`
	Address   string           `json:"vip_address"`
	Port      string           `json:"vip_port_id"`
	Tags      []string         `json:"tags"`
	Listeners []standin.Object `json:"listeners"`
}

type floatingIP struct {
	ID          string `json:"id"`
	Address     string `json:"floating_ip_address"`
	Network     string `json:"floating_network_id"`
	Port        string `json:"port_id"`
	Description string `json:"description"`
}

// routeController adds the calls that the controller manager makes.
func (c *Cloud) routeController(routes *http.ServeMux) {
	routes.HandleFunc("GET /compute/{$}", versions("v2.1"))
	routes.HandleFunc("GET /load-balancer/{$}", versions("v2.27"))
	routes.HandleFunc("GET /compute/servers/{id}", c.guarded("os_compute_api:servers:show", func(w http.ResponseWriter, r *http.Request) {
		standin.Reply(w, http.StatusOK, standin.Object{"server": standin.Object{
			"id": r.PathValue("id"), "status": "ACTIVE", "OS-EXT-AZ:availability_zone": "nova", "flavor": standin.Object{"original_name": "m1.large"},
		}})
	}))
	octavia := func(method, path, policy string, serve http.HandlerFunc) {
		routes.HandleFunc(method+" /load-balancer/v2.0/lbaas/"+path, c.guarded("os_load-balancer_api:"+policy, serve))
	}
	octavia("GET", "providers", "provider:get_all", func(w http.ResponseWriter, _ *http.Request) {
		var drivers []standin.Object
		for _, name := range c.Drivers {
			drivers = append(drivers, standin.Object{"name": name})
		}
		standin.Reply(w, http.StatusOK, standin.Object{"providers": drivers})
	})
	octavia("GET", "loadbalancers", "loadbalancer:get_all", func(w http.ResponseWriter, r *http.Request) {
		named := slices.DeleteFunc(slices.Collect(maps.Values(c.balancers)), func(b *balancer) bool { return !asks(r, "name", b.Name) })
		list(w, r, "loadbalancers", named, func(b *balancer) string { return b.ID })
	})
	octavia("POST", "loadbalancers", "loadbalancer:post", c.createBalancer)
	octavia("GET", "loadbalancers/{id}", "loadbalancer:get_one", c.serveBalancer)
	octavia("DELETE", "loadbalancers/{id}", "loadbalancer:delete", c.serveBalancer)
	octavia("GET", "listeners", "listener:get_all", fixed(standin.Object{"listeners": []standin.Object{}}))

	routes.HandleFunc("GET /network/v2.0/floatingips", c.guarded("get_floatingip", func(w http.ResponseWriter, r *http.Request) {
		held := slices.DeleteFunc(slices.Collect(maps.Values(c.floating)), func(ip floatingIP) bool { return !asks(r, "port_id", ip.Port) })
		list(w, r, "floatingips", held, func(ip floatingIP) string { return ip.ID })
	}))
	routes.HandleFunc("POST /network/v2.0/floatingips", c.guarded("create_floatingip", c.createFloatingIP))
	routes.HandleFunc("DELETE /network/v2.0/floatingips/{id}", c.guarded("delete_floatingip", func(w http.ResponseWriter, r *http.Request) {
		delete(c.floating, r.PathValue("id"))
		w.WriteHeader(http.StatusNoContent)
	}))
}

func (c *Cloud) createBalancer(w http.ResponseWriter, r *http.Request) {
	id := c.NewID()
	request := struct {
		Balancer *balancer `json:"loadbalancer"`
	}{&balancer{ID: fmt.Sprint("balancer-", id), Status: "ACTIVE", Address: fmt.Sprint("10.77.4.", id), Port: fmt.Sprint("port-", id)}}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || !slices.Contains(c.Drivers, request.Balancer.Provider) {
		standin.Reply(w, http.StatusBadRequest, standin.Object{"faultstring": "The provider is not enabled."})
		return
	}
	c.balancers[request.Balancer.ID] = request.Balancer
	standin.Reply(w, http.StatusCreated, request)
}

func (c *Cloud) serveBalancer(w http.ResponseWriter, r *http.Request) {
	switch b := c.balancers[r.PathValue("id")]; {
	case b == nil:
		standin.Reply(w, http.StatusNotFound, standin.Object{"faultstring": "Load Balancer not found."})
	case r.Method == http.MethodDelete:
		delete(c.balancers, b.ID)
		w.WriteHeader(http.StatusNoContent)
	default:
		standin.Reply(w, http.StatusOK, standin.Object{"loadbalancer": b})
	}
}

func (c *Cloud) createFloatingIP(w http.ResponseWriter, r *http.Request) {
	id := c.NewID()
	request := struct {
		IP floatingIP `json:"floatingip"`
	}{floatingIP{ID: fmt.Sprint("floating-", id), Address: fmt.Sprint("192.0.2.", id)}}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil || request.IP.Network != ExternalNetwork {
		refuse(w, http.StatusNotFound, "ExternalNetworkNotFound", "External network could not be found.")
		return
	}
	c.floating[request.IP.ID] = request.IP
	standin.Reply(w, http.StatusCreated, request)
}

// Balancers implements part of standin.Cloud.
func (c *Cloud) Balancers() string { return standin.Listed(&c.Server, c.balancers) }
