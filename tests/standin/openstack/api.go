package openstack

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"leadline/tests/standin"
)

// guarded serves a call that needs a token, and one of the policies.
func (c *Cloud) guarded(policy string, serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch c.Admit(policy, c.Honours(r.Header.Get("X-Auth-Token"))) {
		case standin.Rejected:
			unauthorized(w)
		case standin.Limited:
			http.Error(w, "Too Many Requests", http.StatusTooManyRequests)
		case standin.Forbidden:
			refuse(w, http.StatusForbidden, "PolicyNotAuthorized", "rule:"+policy+" is disallowed by policy")
		default:
			serve(w, r)
		}
	}
}

// fixed serves a reply that never changes.
func fixed(body standin.Object) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { standin.Reply(w, http.StatusOK, body) }
}

func versions(id string) http.HandlerFunc {
	return fixed(standin.Object{"versions": []standin.Object{{"id": id, "status": "CURRENT"}}})
}

func (c *Cloud) newRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v3/auth/tokens", c.issueToken)
	routes.HandleFunc("GET /network/{$}", versions("v2.0"))
	c.routeController(routes)
	route := func(method, path, policy string, serve http.HandlerFunc) {
		routes.HandleFunc(method+" /network/v2.0/"+path, c.guarded(policy, serve))
	}
	addresses := standin.Object{"id": subnet, "network_id": network, "cidr": standin.Subnet, "ip_version": 4}
	route("GET", "networks", "get_network", fixed(standin.Object{"networks": []standin.Object{{"id": network, "name": "private"}}}))
	route("GET", "subnets", "get_subnet", fixed(standin.Object{"subnets": []standin.Object{addresses}}))
	route("GET", "subnets/"+subnet, "get_subnet", fixed(standin.Object{"subnet": addresses}))
	route("GET", "ports", "get_port", func(w http.ResponseWriter, r *http.Request) {
		ports := slices.DeleteFunc(slices.Clone(c.Ports), func(p *Port) bool { return !asks(r, "device_id", p.Server) || !asks(r, "security_groups", p.Groups...) })
		list(w, r, "ports", ports, func(p *Port) string { return p.ID })
	})
	route("GET", "security-groups", "get_security_group", func(w http.ResponseWriter, r *http.Request) {
		groups := slices.DeleteFunc(slices.Clone(c.Groups), func(g *Group) bool { return !asks(r, "name", g.Name) })
		list(w, r, "security_groups", groups, func(g *Group) string { return g.ID })
	})
	route("GET", "security-group-rules", "get_security_group_rule", func(w http.ResponseWriter, r *http.Request) {
		list(w, r, "security_group_rules", cmp.Or(c.group(r.FormValue("security_group_id")), &Group{}).Rules, func(rule Rule) string { return rule.ID })
	})
	route("GET", "ports/{id}", "get_port", c.servePort)
	route("PUT", "ports/{id}", "update_port", c.servePort)
	route("POST", "security-groups", "create_security_group", c.createGroup)
	route("DELETE", "security-groups/{id}", "delete_security_group", c.deleteGroup)
	route("POST", "security-group-rules", "create_security_group_rule", c.createRule)
	route("DELETE", "security-group-rules/{id}", "delete_security_group_rule", c.deleteRule)
	return routes
}

func unauthorized(w http.ResponseWriter) {
	standin.Reply(w, http.StatusUnauthorized, standin.Object{"error": standin.Object{
		"code": http.StatusUnauthorized, "title": "Unauthorized", "message": "The request you have made requires authentication.",
	}})
}

func refuse(w http.ResponseWriter, status int, kind, message string) {
	standin.Reply(w, status, standin.Object{"NeutronError": standin.Object{"type": kind, "message": message, "detail": ""}})
}

func (c *Cloud) issueToken(w http.ResponseWriter, r *http.Request) {
	type inDomain struct {
		Name, Password string
		Domain         struct{ Name string }
	}
	var request struct {
		Auth struct {
			Identity struct {
				Password    struct{ User inDomain }
				Application struct{ Secret string } `json:"application_credential"`
			}
			Scope *struct{ Project inDomain }
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&request) // What is malformed has no password.
	identity, scope := request.Auth.Identity, request.Auth.Scope
	user := identity.Password.User
	byPassword := user.Password == Password && user.Domain.Name == "users" && scope != nil && scope.Project.Name == "lab" && scope.Project.Domain.Name == "users"
	if c.Rejects || !byPassword && (identity.Application.Secret != Password || scope != nil) {
		unauthorized(w)
		return
	}
	w.Header().Set("X-Subject-Token", c.Token())
	services := []string{"network", "compute"}
	if len(c.Drivers) > 0 {
		services = append(services, "load-balancer")
	}
	var catalog []standin.Object
	for _, service := range services {
		catalog = append(catalog, standin.Object{
			"type": service, "endpoints": []standin.Object{{"interface": "public", "region": "lab-1", "url": "http://" + r.Host + "/" + service}},
		})
	}
	standin.Reply(w, http.StatusCreated, standin.Object{"token": standin.Object{"catalog": catalog}})
}

// asks reports whether one of some values passes a filter of the request, if it has that filter.
func asks(r *http.Request, filter string, values ...string) bool {
	return r.FormValue(filter) == "" || slices.Contains(values, r.FormValue(filter))
}

func list[T any](w http.ResponseWriter, r *http.Request, key string, all []T, id func(T) string) {
	all = all[slices.IndexFunc(all, func(item T) bool { return id(item) == r.FormValue("marker") })+1:]
	body := standin.Object{key: all}
	if limit, err := strconv.Atoi(r.FormValue("limit")); err == nil && limit < len(all) {
		next := fmt.Sprintf("http://%s%s?limit=%d&marker=%s", r.Host, r.URL.Path, limit, id(all[limit-1]))
		body = standin.Object{key: all[:limit], key + "_links": []standin.Object{{"rel": "next", "href": next}}}
	}
	standin.Reply(w, http.StatusOK, body)
}

func (c *Cloud) group(id string) *Group {
	if i := slices.IndexFunc(c.Groups, func(g *Group) bool { return g.ID == id }); i >= 0 {
		return c.Groups[i]
	}
	return nil
}

func (c *Cloud) servePort(w http.ResponseWriter, r *http.Request) {
	i := slices.IndexFunc(c.Ports, func(p *Port) bool { return p.ID == r.PathValue("id") })
	if i < 0 {
		refuse(w, http.StatusNotFound, "PortNotFound", "Port could not be found.")
		return
	}
	port := c.Ports[i]
	if r.Method == http.MethodPut {
		var request struct{ Port Port }
		err := json.NewDecoder(r.Body).Decode(&request)
		ids := request.Port.Groups
		// Something else has changed the port meanwhile.
		if c.Unfinished() {
			port.Revision++
		}
		switch match := r.Header.Get("If-Match"); {
		case err != nil || ids == nil || slices.ContainsFunc(ids, func(id string) bool { return c.group(id) == nil }):
			refuse(w, http.StatusNotFound, "SecurityGroupNotFound", "Security group does not exist")
			return
		case match != "" && match != fmt.Sprint("revision_number=", port.Revision):
			refuse(w, http.StatusPreconditionFailed, "RevisionNumberConstraintFailed", "Constrained to another revision")
			return
		case !port.Secured && len(ids) > 0:
			refuse(w, http.StatusBadRequest, "PortSecurityAndIPRequiredForSecurityGroups", "Port security must be enabled")
			return
		case slices.ContainsFunc(ids, func(id string) bool { return c.group(id).Stateful != c.group(ids[0]).Stateful }):
			refuse(w, http.StatusConflict, "SecurityGroupConflict", "Cannot apply both stateful and stateless security groups on the same port")
			return
		}
		port.Groups = ids
		port.Revision++
	}
	standin.Reply(w, http.StatusOK, standin.Object{"port": port})
}

func (c *Cloud) createGroup(w http.ResponseWriter, r *http.Request) {
	request := struct {
		Group *Group `json:"security_group"`
	}{newGroup(fmt.Sprint("group-", c.NewID()), "")}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		refuse(w, http.StatusBadRequest, "HTTPBadRequest", err.Error())
		return
	}
	c.Groups = append(c.Groups, request.Group)
	standin.Reply(w, http.StatusCreated, request)
}

func (c *Cloud) deleteGroup(w http.ResponseWriter, r *http.Request) {
	switch id := r.PathValue("id"); {
	case c.group(id) == nil:
		refuse(w, http.StatusNotFound, "SecurityGroupNotFound", "Security group does not exist")
	case slices.ContainsFunc(c.Ports, func(p *Port) bool { return slices.Contains(p.Groups, id) }):
		refuse(w, http.StatusConflict, "SecurityGroupInUse", "Security Group in use.")
	default:
		c.Groups = slices.DeleteFunc(c.Groups, func(g *Group) bool { return g.ID == id })
		w.WriteHeader(http.StatusNoContent)
	}
}

func (c *Cloud) createRule(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Rule Rule `json:"security_group_rule"`
	}
	err := json.NewDecoder(r.Body).Decode(&request)
	rule := &request.Rule
	switch group := c.group(rule.Group); {
	case err != nil || group == nil || rule.Protocol == "" && rule.Last > 0 || rule.Prefix != "" && rule.RemoteGroup != "":
		refuse(w, http.StatusBadRequest, "HTTPBadRequest", "Invalid input for the rule")
	case slices.ContainsFunc(group.Rules, func(other Rule) bool { other.ID = ""; return other == *rule }):
		refuse(w, http.StatusConflict, "SecurityGroupRuleExists", "Security group rule already exists.")
	case c.QuotaSpent:
		refuse(w, http.StatusConflict, "OverQuota", "Quota exceeded for resources: ['security_group_rule'].")
	default:
		rule.ID = fmt.Sprint("rule-", c.NewID())
		group.Rules = append(group.Rules, *rule)
		standin.Reply(w, http.StatusCreated, request)
	}
}

func (c *Cloud) deleteRule(w http.ResponseWriter, r *http.Request) {
	for _, group := range c.Groups {
		if i := slices.IndexFunc(group.Rules, func(rule Rule) bool { return rule.ID == r.PathValue("id") }); i >= 0 {
			group.Rules = slices.Delete(group.Rules, i, i+1)
			w.WriteHeader(http.StatusNoContent)
			return
		}
	}
	refuse(w, http.StatusNotFound, "SecurityGroupRuleNotFound", "Security group rule does not exist")
}
