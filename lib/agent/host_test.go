package agent

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"
)

func TestOnlyLastingSlownessIsAFault(t *testing.T) {
	var h hostCheck
	began, slow, broken := time.Now(), fmt.Errorf("cannot list: %w", context.DeadlineExceeded), errors.New("broken")
	for _, step := range []struct {
		minute     time.Duration
		errs, want []error
	}{
		{0, []error{slow, broken}, []error{broken}},
		{2, []error{slow}, nil},
		{4, []error{slow}, []error{slow}},
		{5, nil, nil},
		{6, []error{slow}, nil},
	} {
		if got := h.excuseSlowness(step.errs, began.Add(step.minute*time.Minute)); fmt.Sprint(got) != fmt.Sprint(step.want) {
			t.Errorf("at minute %d: got %v, want %v", step.minute, got, step.want)
		}
	}
}
