package tools

import (
	"sync/atomic"

	"github.com/crewlatch/crewlatch/internal/files"
	"github.com/crewlatch/crewlatch/internal/policy"
	"github.com/crewlatch/crewlatch/internal/settings"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/transport/session"
)

// compiledPolicy is a session's policy, with the table that it was made from.
type compiledPolicy struct {
	from *settings.Policy
	*policy.Policy
}

// PolicyOf returns the session's policy as the settings file has it now. A policy in the work tree
// where the session started holds in all others too, so that no agent leaves it behind by changing directory.
func PolicyOf(s *session.Session) (*policy.Policy, error) {
	project, err := s.Start().Project.Settings()
	if err == nil && project.Policy == nil && s != s.Start() {
		project, err = s.Project.Settings()
	}
	if err != nil {
		return nil, messages.Errorf(messages.Denied, "%v. No tool runs until the file is corrected", err)
	}
	last, _ := session.TreePart(s, func(*session.Session) (*atomic.Pointer[compiledPolicy], error) {
		return new(atomic.Pointer[compiledPolicy]), nil
	})
	compiled := last.Load()
	if compiled == nil || compiled.from != project.Policy {
		compiled = &compiledPolicy{project.Policy, policy.New(project.Policy, s.Policy).At(s.Project.Root)}
		if last.Store(compiled); compiled.Warning != "" {
			s.Log.Warn(compiled.Warning)
		}
	}
	return compiled.Policy, nil
}

// readPolicy puts the call under today's policy.
func readPolicy(call *Call) error {
	rules, err := PolicyOf(call.Session)
	if err != nil {
		if !call.Tool.diagnoses {
			return err
		}
		rules = policy.New(nil, messages.PolicyOptions{Governed: true})
	}
	call.files, call.denial = &files.Reader{Tree: files.Tree{Root: call.Session.Project.Root, Policy: rules}}, nil
	if rules.DeniesTool(call.Tool.Name) {
		call.denial = messages.Errorf(messages.Denied, "%s is denied by deny_tools in %s", call.Tool.Name, call.Session.Project.SettingsPath())
	}
	return nil
}

// masks returns the keys of the result to mask, where none means all, and whether to mask at all.
func (c *Call) masks(readFiles bool) (keys []string, masked bool) {
	return c.Tool.maskOnly, !c.Tool.unmasked || readFiles
}

// release masks a result, by the policy of this moment if that can be read: a command may have run for long.
func release(call *Call, result Result, readFiles bool) Result {
	keys, masked := call.masks(readFiles)
	if !masked {
		return result
	}
	rules, err := PolicyOf(call.Session)
	if err != nil {
		rules = call.files.Policy
	}
	if result.Err != nil {
		failure := *result.Err
		failure.Message = rules.Mask(failure.Message)
		failure.Details, _ = rules.MaskJSON(failure.Details, keys)
		result.Err = &failure
	} else if value, err := messages.JSON(result.Value); err == nil {
		if value, changed := rules.MaskJSON(value, keys); changed {
			result.Value = messages.RawJSON(value)
		}
	}
	return result
}
