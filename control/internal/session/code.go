package session

import (
	"context"
	"errors"

	"github.com/rouse-proxy/rouse/control/sandbox"
)

// Interpreter is the code contexts of one sandbox.
type Interpreter struct{ guest Guest }

// Interpreter returns the guest's code contexts.
func (g Guest) Interpreter() Interpreter { return Interpreter{g} }

// Run runs code to its end, and passes on what it produces. If ctx ends, the code is interrupted and its context keeps its variables.
func (i Interpreter) Run(ctx context.Context, run sandbox.CodeRun, send func(sandbox.CodeOutput)) error {
	return errors.ErrUnsupported
}

// Create starts a context.
func (i Interpreter) Create(ctx context.Context, request sandbox.CodeContextRequest) (sandbox.CodeContext, error) {
	return sandbox.CodeContext{}, errors.ErrUnsupported
}

// List returns the contexts.
func (i Interpreter) List(ctx context.Context) ([]sandbox.CodeContext, error) {
	return nil, errors.ErrUnsupported
}

// Restart gives a context a new kernel, with no variables.
func (i Interpreter) Restart(ctx context.Context, id string) error { return errors.ErrUnsupported }

// Remove ends a context.
func (i Interpreter) Remove(ctx context.Context, id string) error { return errors.ErrUnsupported }
