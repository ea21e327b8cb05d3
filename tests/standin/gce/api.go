package gce

import (
	"cmp"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"leadline/tests/standin"
)

const pageSize = 500

func (c *Cloud) newRoutes() *http.ServeMux {
	routes := http.NewServeMux()
	routes.HandleFunc("POST /token", c.issueToken)
	route := func(method, path, permission string, serve http.HandlerFunc) {
		routes.HandleFunc(method+" /compute/v1/projects/"+Project+path, func(w http.ResponseWriter, r *http.Request) {
			token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
			switch c.Admit(permission, bearer && c.Honours(token)) {
			case standin.Rejected:
				refuse(w, http.StatusUnauthorized, "authError", "Request had invalid authentication credentials.")
			case standin.Limited:
				refuse(w, http.StatusForbidden, "rateLimitExceeded", "Rate Limit Exceeded")
			case standin.Forbidden:
				refuse(w, http.StatusForbidden, "forbidden", fmt.Sprintf("Required '%s' permission for 'projects/%s'", permission, Project))
			default:
				serve(w, r)
			}
		})
	}
	route("GET", "/aggregated/instances", "compute.instances.list", c.listInstances)
	route("GET", "/zones/"+Zone+"/instances/{name}", "compute.instances.get", c.getInstance)
	route("POST", "/zones/"+Zone+"/instances/{name}/setTags", "compute.instances.setTags", c.setTags)
	route("GET", "/zones/"+Zone+"/operations/{name}", "compute.zoneOperations.get", c.getOperation)
	route("GET", "/global/operations/{name}", "compute.globalOperations.get", c.getOperation)
	route("GET", "/global/networks/{name}", "compute.networks.get", c.getNetwork)
	route("GET", "/regions/"+region+"/firewallPolicies/getEffectiveFirewalls", "compute.networks.getRegionEffectiveFirewalls", c.getEffective)
	route("GET", "/global/firewalls", "compute.firewalls.list", c.listFirewalls)
	route("POST", "/global/firewalls", "compute.firewalls.create", c.putFirewall)
	route("PUT", "/global/firewalls/{name}", "compute.firewalls.update", c.putFirewall)
	route("DELETE", "/global/firewalls/{name}", "compute.firewalls.delete", c.deleteFirewall)
	c.routeController(route)
	return routes
}

func refuse(w http.ResponseWriter, status int, reason, message string) {
	standin.Reply(w, status, standin.Object{"error": standin.Object{
		"code": status, "message": message, "errors": []standin.Object{{"domain": "global", "reason": reason, "message": message}},
	}})
}

func notFound(w http.ResponseWriter, r *http.Request) {
	refuse(w, http.StatusNotFound, "notFound", fmt.Sprintf("The resource '%s' was not found", r.PathValue("name")))
}

func (c *Cloud) issueToken(w http.ResponseWriter, r *http.Request) {
	assertion := r.FormValue("assertion")
	end := max(strings.LastIndex(assertion, "."), 0)
	sum := sha256.Sum256([]byte(assertion[:end]))
	signature, _ := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(assertion[end:], "."))
	if c.Rejects || rsa.VerifyPKCS1v15(&accountKey().PublicKey, crypto.SHA256, sum[:], signature) != nil {
		standin.Reply(w, http.StatusBadRequest, standin.Object{"error": "invalid_grant", "error_description": "Invalid JWT Signature."})
		return
	}
	standin.Reply(w, http.StatusOK, standin.Object{"access_token": c.Token(), "token_type": "Bearer", "expires_in": 3599})
}

func (c *Cloud) listInstances(w http.ResponseWriter, r *http.Request) {
	page, next := standin.Page(c.Instances, r.FormValue("pageToken"), pageSize)
	standin.Reply(w, http.StatusOK, standin.Object{"nextPageToken": next, "items": standin.Object{
		"zones/" + Zone:    standin.Object{"instances": page},
		"zones/us-east1-b": standin.Object{"warning": standin.Object{"code": "NO_RESULTS_ON_PAGE"}},
	}})
}

func (c *Cloud) instance(w http.ResponseWriter, r *http.Request) *Instance {
	i := slices.IndexFunc(c.Instances, func(instance *Instance) bool { return instance.Name == r.PathValue("name") })
	if i < 0 {
		notFound(w, r)
		return nil
	}
	return c.Instances[i]
}

func (c *Cloud) getInstance(w http.ResponseWriter, r *http.Request) {
	if instance := c.instance(w, r); instance != nil {
		standin.Reply(w, http.StatusOK, instance)
	}
}

func tagsOf(items ...string) Tags {
	sum := sha256.Sum256(fmt.Append(nil, items))
	return Tags{Items: items, Fingerprint: base64.StdEncoding.EncodeToString(sum[:8])}
}

func (c *Cloud) setTags(w http.ResponseWriter, r *http.Request) {
	var tags Tags
	switch instance := c.instance(w, r); {
	case instance == nil:
	case json.NewDecoder(r.Body).Decode(&tags) != nil:
		refuse(w, http.StatusBadRequest, "parseError", "Invalid JSON payload received.")
	case tags.Fingerprint != instance.Tags.Fingerprint:
		refuse(w, http.StatusPreconditionFailed, "conditionNotMet", "Supplied fingerprint does not match current metadata fingerprint.")
	default:
		instance.Tags = tagsOf(tags.Items...)
		c.startOperation(w, instance.Zone, "")
	}
}

// operation is a change under way. A global one has no zone.
type operation struct {
	Name   string         `json:"name"`
	Zone   string         `json:"zone"`
	Link   string         `json:"selfLink"`
	Status string         `json:"status"`
	Error  standin.Object `json:"error,omitempty"`
}

// startOperation answers a change. Only a later look at the operation tells how it ended.
func (c *Cloud) startOperation(w http.ResponseWriter, zone, failure string) {
	if c.OnChange != nil && c.OnChange() != nil {
		failure = "INTERNAL_ERROR"
	}
	ended := operation{Name: fmt.Sprint("operation-", c.NewID()), Zone: zone, Status: "DONE"}
	ended.Link = cmp.Or(zone, projectLink+"/global") + "/operations/" + ended.Name
	if failure != "" {
		ended.Error = standin.Object{"errors": []standin.Object{{"code": failure, "message": "The operation failed."}}}
	}
	c.operations[ended.Name] = ended
	standin.Reply(w, http.StatusOK, operation{Name: ended.Name, Zone: zone, Link: ended.Link, Status: "PENDING"})
}

func (c *Cloud) getOperation(w http.ResponseWriter, r *http.Request) {
	switch ended, found := c.operations[r.PathValue("name")]; {
	case !found || (ended.Zone != "") != strings.Contains(r.URL.Path, "/zones/"):
		notFound(w, r)
	case c.Unfinished():
		standin.Reply(w, http.StatusOK, operation{Name: ended.Name, Zone: ended.Zone, Status: "RUNNING"})
	default:
		standin.Reply(w, http.StatusOK, ended)
	}
}

func (c *Cloud) getNetwork(w http.ResponseWriter, r *http.Request) {
	order := "AFTER_CLASSIC_FIREWALL"
	if c.PoliciesFirst {
		order = "BEFORE_CLASSIC_FIREWALL"
	}
	standin.Reply(w, http.StatusOK, standin.Object{"name": r.PathValue("name"), "networkFirewallPolicyEnforcementOrder": order})
}

func (c *Cloud) getEffective(w http.ResponseWriter, r *http.Request) {
	firewalls := slices.DeleteFunc(slices.Clone(c.Firewalls), func(f Firewall) bool { return f.Network != r.FormValue("network") })
	standin.Reply(w, http.StatusOK, standin.Object{"firewalls": firewalls, "firewallPolicys": c.Policies})
}

func (c *Cloud) listFirewalls(w http.ResponseWriter, r *http.Request) {
	page, next := standin.Page(c.Firewalls, r.FormValue("pageToken"), pageSize)
	standin.Reply(w, http.StatusOK, standin.Object{"items": page, "nextPageToken": next})
}

func (c *Cloud) putFirewall(w http.ResponseWriter, r *http.Request) {
	rule := Firewall{Network: Network, Priority: 1000}
	err := json.NewDecoder(r.Body).Decode(&rule)
	// GCE opens a rule that names no peer to the world.
	if rule.Direction = cmp.Or(rule.Direction, "INGRESS"); rule.Direction == "INGRESS" && len(rule.SourceRanges)+len(rule.SourceTags)+len(rule.SourceAccounts) == 0 {
		rule.SourceRanges = []string{"0.0.0.0/0"}
	}
	i := slices.IndexFunc(c.Firewalls, func(f Firewall) bool { return f.Name == rule.Name })
	switch creating := r.Method == http.MethodPost; {
	case err != nil || len(rule.Name) > 63 || len(rule.Allowed)+len(rule.Denied) == 0:
		refuse(w, http.StatusBadRequest, "invalid", "Invalid value for field 'resource'.")
	case creating && i >= 0:
		refuse(w, http.StatusConflict, "alreadyExists", fmt.Sprintf("The resource '%s' already exists", rule.Name))
	case creating && c.QuotaSpent:
		c.startOperation(w, "", "QUOTA_EXCEEDED")
	case creating:
		c.Firewalls = append(c.Firewalls, rule)
		c.startOperation(w, "", "")
	case i < 0:
		notFound(w, r)
	default:
		c.Firewalls[i] = rule
		c.startOperation(w, "", "")
	}
}

func (c *Cloud) deleteFirewall(w http.ResponseWriter, r *http.Request) {
	i := slices.IndexFunc(c.Firewalls, func(f Firewall) bool { return f.Name == r.PathValue("name") })
	if i < 0 {
		notFound(w, r)
		return
	}
	c.Firewalls = slices.Delete(c.Firewalls, i, i+1)
	c.startOperation(w, "", "")
}
