// Package standin is what the stand-ins for the clouds' APIs share. Each of the
// packages below it serves one cloud's documented wire format, errors included,
// from types of its own: none imports the SDK that it is there to test.
package standin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
)

// Machine is one of a stand-in's machines. They are those of the lab.
type Machine struct {
	Name, MAC string
	Addr      netip.Addr
}

// Subnet holds every machine.
const Subnet = "10.77.0.0/16"

// Machines returns machine-0 at 10.77.0.11, machine-1 at 10.77.0.12, and so on.
func Machines(count int) []Machine {
	machines := make([]Machine, count)
	for i := range machines {
		high, low := byte((11+i)>>8), byte(11+i)
		machines[i] = Machine{
			Name: fmt.Sprintf("machine-%d", i), MAC: fmt.Sprintf("02:77:00:00:%02x:%02x", high, low), Addr: netip.AddrFrom4([4]byte{10, 77, high, low}),
		}
	}
	return machines
}

// Cloud is any stand-in. A new one lets its machines reach each other.
type Cloud interface {
	http.Handler
	// Edit runs change while no request is being served.
	Edit(change func(*Conduct))
	// CutInternalTraffic deletes the rule that lets the machines reach each other.
	CutInternalTraffic()
	// State is all that a request could change, as text.
	State() string
	// Balancers are those that a controller manager has made, with their back ends, as text. It is empty for none.
	Balancers() string
	// Access returns the endpoint and the fields of the secret, given the URL at which the stand-in is served.
	Access(url string) (endpoint string, fields map[string]string)
}

// Conduct is how a stand-in treats its callers.
type Conduct struct {
	// Rejects refuses the credentials.
	Rejects bool
	// Forbids is a call that the credentials may not make.
	Forbids string
	// Busy is how many more calls meet a rate limit.
	Busy int
	// Expired makes the token in use invalid, on the clouds that have tokens.
	Expired bool
	// Slow is how many more times something asynchronous is found unfinished.
	Slow int
	// OnCall, if set, hears of each call before it is served.
	OnCall func()
	// Calls are all so far, under the names of their permissions.
	Calls []string
}

// Server is the part of a stand-in that serves one request at a time.
type Server struct {
	sync.Mutex
	Conduct
	// Handler is the cloud's API. It runs with the lock held.
	Handler http.Handler

	lastID int
	token  string
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	s.Handler.ServeHTTP(w, r)
}

// Edit implements part of Cloud.
func (s *Server) Edit(change func(*Conduct)) {
	s.Lock()
	defer s.Unlock()
	change(&s.Conduct)
}

// Snapshot returns what the pointers lead to, as text, while no request is being served.
func (s *Server) Snapshot(pointers ...any) string {
	s.Lock()
	defer s.Unlock()
	return Dump(pointers)
}

// Refusal is why a call is not served. Each cloud has its own words for it.
type Refusal int

// The refusals.
const (
	None Refusal = iota
	Rejected
	Limited
	Forbidden
)

// Admit records a call and judges it.
func (s *Server) Admit(call string, authentic bool) Refusal {
	if s.Calls = append(s.Calls, call); s.OnCall != nil {
		s.OnCall()
	}
	switch {
	case s.Rejects || !authentic:
		return Rejected
	case s.Busy > 0:
		s.Busy--
		return Limited
	case s.Forbids == call:
		return Forbidden
	}
	return None
}

// Token returns the token in use, which is a new one if the last has expired.
func (s *Server) Token() string {
	if s.Expired || s.token == "" {
		s.token, s.Expired = fmt.Sprint("token-", s.NewID()), false
	}
	return s.token
}

// Honours reports whether a token is the one in use, and has not expired.
func (s *Server) Honours(token string) bool { return !s.Expired && token != "" && token == s.token }

// Unfinished reports whether something asynchronous is to be shown as still under way.
func (s *Server) Unfinished() bool {
	if s.Slow == 0 {
		return false
	}
	s.Slow--
	return true
}

// NewID returns a number that was not given before.
func (s *Server) NewID() int {
	s.lastID++
	return 100 + s.lastID
}

// Page returns the page that a token names, with the token of the next if there is one.
func Page[T any](all []T, token string, size int) (page []T, next string) {
	start, _ := strconv.Atoi(token)
	start = min(start, len(all))
	end := min(start+size, len(all))
	if end < len(all) {
		next = strconv.Itoa(end)
	}
	return all[start:end], next
}

// Object is a JSON object that is only ever written.
type Object map[string]any

// Reply writes a JSON reply.
func Reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The caller may be gone.
}

// Dump returns a value as JSON.
func Dump(value any) string {
	text, err := json.MarshalIndent(value, "", " ")
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Listed returns what a Server keeps in a map as text, which is empty if the map is.
func Listed[K comparable, V any](s *Server, all map[K]V) string {
	s.Lock()
	defer s.Unlock()
	if len(all) == 0 {
		return ""
	}
	return Dump(all)
}
