package tools

import (
	"context"
	"runtime/debug"

	"github.com/crewlatch/crewlatch/messages"
)

// step is the rest of a call's path.
type step func(context.Context, *Call) Result

// path is what every call goes through: validate, policy, run.
func path(ctx context.Context, call *Call) Result {
	return validate(ctx, call, func(ctx context.Context, call *Call) Result {
		return applyPolicy(ctx, call, run)
	})
}

func validate(ctx context.Context, call *Call, next step) Result {
	args, err := call.Tool.decode(call.Args)
	if err == nil {
		err = messages.Validate(args)
	}
	if err != nil {
		return Failure(err)
	}
	call.Args = args
	return next(ctx, call)
}

// applyPolicy refuses to work under settings that cannot be read.
func applyPolicy(ctx context.Context, call *Call, next step) Result {
	if _, err := call.Session.Project.Settings(); err != nil {
		return Failure(messages.Errorf(messages.Denied, "%v. No tool runs until the file is corrected", err))
	}
	return next(ctx, call)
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
		call.Session.Log.Error("panic", "tool", call.Tool.Name, "panic", p, "stack", string(debug.Stack()))
		*result = Failure(messages.Errorf(messages.Internal, "%s failed on this call (%v); the log has the details", call.Tool.Name, p))
	}
}
