//go:build scenario

package scenarios

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

const (
	// tokenService is the name of both the registry and its issuer, in their tokens.
	tokenService = "lab"
	// The team's login opens the repositories under its name, and the operator's all others.
	teamUser     = "team"
	teamPassword = `by the "deep" \nine`
)

// tokenIssuer is a registry's token service, as Distribution's specification has it. The registry checks what it signs.
type tokenIssuer struct{ signer tls.Certificate }

type tokenAccess struct {
	Type    string   `json:"type"`
	Name    string   `json:"name"`
	Actions []string `json:"actions"`
}

type tokenClaims struct {
	Issuer   string        `json:"iss"`
	Subject  string        `json:"sub"`
	Audience string        `json:"aud"`
	Expires  int64         `json:"exp"`
	Access   []tokenAccess `json:"access"`
}

type tokenHeader struct {
	Algorithm string   `json:"alg"`
	Chain     [][]byte `json:"x5c"`
}

// ServeHTTP takes a login in a header, or in OAuth's form.
func (i tokenIssuer) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	user, password, inHeader := request.BasicAuth()
	if err := request.ParseForm(); err == nil && !inHeader {
		user, password = request.PostForm.Get("username"), request.PostForm.Get("password")
	}
	if want, known := map[string]string{registryUser: registryPassword, teamUser: teamPassword}[user]; !known || password != want {
		http.Error(w, "no such login", http.StatusUnauthorized)
		return
	}
	claims := tokenClaims{Issuer: tokenService, Subject: user, Audience: tokenService, Expires: time.Now().Add(time.Hour).Unix()}
	for scope := range strings.FieldsSeq(strings.Join(request.Form["scope"], " ")) {
		if parts := strings.Split(scope, ":"); len(parts) == 3 && strings.HasPrefix(parts[1], teamUser+"/") == (user == teamUser) {
			claims.Access = append(claims.Access, tokenAccess{Type: parts[0], Name: parts[1], Actions: strings.Split(parts[2], ",")})
		}
	}
	token, err := i.sign(claims)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	_ = json.NewEncoder(w).Encode(struct { // The client tells of a short reply.
		Token string `json:"access_token"`
	}{token})
}

// sign returns a JSON web token.
func (i tokenIssuer) sign(claims tokenClaims) (string, error) {
	header, err := json.Marshal(tokenHeader{Algorithm: "ES256", Chain: i.signer.Certificate})
	if err != nil {
		return "", err
	}
	body, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode(header) + "." + encode(body)
	sum := sha256.Sum256([]byte(signed))
	r, s, err := ecdsa.Sign(rand.Reader, i.signer.PrivateKey.(*ecdsa.PrivateKey), sum[:])
	if err != nil {
		return "", err
	}
	return signed + "." + encode(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...)), nil
}
