package diagnose

import (
	"leadline/lib/base/reason"
	"leadline/lib/machine/probe"
)

// CodeRestarting is a server that does not listen, on a machine that answers.
const CodeRestarting reason.Code = "server-restarting"

// Restarting rewords err, the verdict on some paths to a program, if it is a refusal that the peer has yet to
// answer for. A restart gives just that, and nobody can be told of one until the hook that makes it has ended.
// Once the peer says that it listens, a refusal is a firewall's, and stays as it is.
func Restarting(err error, program string, paths ...Path) error {
	cause := reason.Of(err)
	if cause == nil || cause.Code != CodePortRefused || cause.Level == reason.LevelBlocked {
		return err
	}
	for _, path := range paths {
		if own := path.Cause(); path.Seen.Outcome == probe.Refused && !path.PeerMute && own.Summary == cause.Summary {
			return reason.Waiting(CodeRestarting, "%s on %s is restarting, or has stopped", program, path.Target.Unit).
				At(cause.Level).WithDetail("%s", own.Detail)
		}
	}
	return err
}
