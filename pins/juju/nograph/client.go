// Package msgraphsdkgo replaces Microsoft Graph's SDK, which is half of all the
// source that Juju links. Juju calls it only to make a credential for Azure,
// which the lab's Juju refuses. These packages declare what that code names.
package msgraphsdkgo

import (
	"context"
	"errors"

	"github.com/microsoftgraph/msgraph-sdk-go/models"
)

var errLeftOut = errors.New("the lab's Juju is built without Microsoft Graph")

// GraphServiceClient fails every request.
type GraphServiceClient struct{}

// Request is any of the client's requests.
type Request struct{}

func NewGraphServiceClient(any) *GraphServiceClient { return new(GraphServiceClient) }

func NewGraphServiceClientWithCredentials(any, []string) (*GraphServiceClient, error) {
	return nil, errLeftOut
}

func (*GraphServiceClient) ServicePrincipals() Request                 { return Request{} }
func (*GraphServiceClient) ServicePrincipalsWithAppId(*string) Request { return Request{} }

func (r Request) ByServicePrincipalId(string) Request { return r }
func (r Request) AddPassword() Request                { return r }

func (Request) Get(context.Context, any) (models.ServicePrincipalable, error) {
	return nil, errLeftOut
}

func (Request) Post(context.Context, any, any) (models.ServicePrincipalable, error) {
	return nil, errLeftOut
}
