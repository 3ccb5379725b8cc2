package tools

import (
	"cmp"
	"context"
	"path/filepath"
	"runtime/debug"

	"github.com/crewlatch/crewlatch/messages"
)

// path is what every call goes through: validate, locate, policy, replay, the response cache, run, release.
func path(ctx context.Context, call *Call) Result {
	if err := validate(call); err != nil {
		return Failure(err)
	}
	if err := locate(call); err != nil {
		return Failure(err)
	}
	if err := readPolicy(call); err != nil {
		return Failure(err)
	}
	switch {
	case call.Key != "":
		return runOnce(ctx, call)
	case call.denial != nil:
		return Failure(call.denial)
	default:
		result, _ := dispatch(ctx, call)
		return result
	}
}

func validate(call *Call) error {
	args, key, err := call.Tool.decode(call.Args, call.Tool.added(call.Session.Restricted))
	if err != nil {
		return err
	}
	if call.Session.Restricted {
		// The hub keeps no keys for such a session. Only its send is not safe to repeat, and that has a ledger.
		args, call.Key = withRequestID(args, call.Key), ""
	}
	call.Args = args
	if key != nil {
		if call.Key != "" && call.Key != *key {
			return messages.Errorf(messages.InvalidInput, "the call has one key in _meta.idempotencyKey and another in %s; give one", keyArgument.name)
		}
		call.Key = *key
	}
	if key != nil || call.Key != "" {
		if err := messages.CheckText(keyArgument.name, call.Key, messages.MaxIdempotencyKey); err != nil {
			return err
		}
	}
	return messages.Validate(args)
}

// locate moves a call into the work tree that it names, else the one that its caller is in.
func locate(call *Call) (err error) {
	if call.dir != "" {
		call.Session, err = call.Session.Follow(call.dir)
	}
	if call.Tool.cwd == nil {
		return nil //nolint:nilerr // an agent whose directory is gone can still use the other tools
	}
	if cwd := call.Tool.cwd(call.Args); cwd != "" && (err == nil || filepath.IsAbs(cwd)) {
		there, err := call.Session.In(cwd)
		call.Session = cmp.Or(there, call.Session)
		return err
	}
	return err
}

func run(ctx context.Context, call *Call) (result Result) {
	defer recoverInto(&result, call)
	value, err := call.Tool.run(ctx, call)
	if err != nil {
		return Failure(err)
	}
	return Result{Value: value}
}

// recoverInto makes a panic the failure of this call alone. It must be deferred.
func recoverInto(result *Result, call *Call) {
	if p := recover(); p != nil {
		call.panicked.Store(true)
		call.Session.Log.Error("panic", "tool", call.Tool.Name, "panic", p, "stack", string(debug.Stack()))
		*result = Failure(messages.Errorf(messages.Internal, "%s failed on this call (%v); the log has the details", call.Tool.Name, p))
	}
}
