// Package odataerrors declares the error that Microsoft Graph would answer with.
package odataerrors

type ODataError struct{ Code, Message string }

func (e *ODataError) Error() string                { return e.Message }
func (e *ODataError) GetErrorEscaped() *ODataError { return e }
func (e *ODataError) GetCode() *string             { return &e.Code }
func (e *ODataError) GetMessage() *string          { return &e.Message }
