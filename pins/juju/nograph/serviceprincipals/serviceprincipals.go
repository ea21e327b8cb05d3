// Package serviceprincipals declares the request for a password.
package serviceprincipals

import "github.com/microsoftgraph/msgraph-sdk-go/models"

type PasswordRequest struct{}

func NewItemAddPasswordPostRequestBody() *PasswordRequest                 { return new(PasswordRequest) }
func (*PasswordRequest) SetPasswordCredential(*models.PasswordCredential) {}
