// Package models declares the objects that Juju would send to Microsoft Graph, and get from it.
package models

import "time"

// ServicePrincipalable is any answer.
type ServicePrincipalable interface {
	GetId() *string
	GetSecretText() *string
}

type ServicePrincipal struct{}

func NewServicePrincipal() *ServicePrincipal      { return new(ServicePrincipal) }
func (*ServicePrincipal) SetAppId(*string)        {}
func (*ServicePrincipal) SetAccountEnabled(*bool) {}

type PasswordCredential struct{}

func NewPasswordCredential() *PasswordCredential          { return new(PasswordCredential) }
func (*PasswordCredential) SetCustomKeyIdentifier([]byte) {}
func (*PasswordCredential) SetKeyId(any)                  {}
func (*PasswordCredential) SetStartDateTime(*time.Time)   {}
func (*PasswordCredential) SetEndDateTime(*time.Time)     {}
