package messages

import "cmp"

// Limits of an import of tasks.
const (
	// MaxPlanFile is in bytes, and so is MaxPlanContext, which bounds Task.Plan.
	MaxPlanFile    = 16 << 20
	MaxPlanContext = 16 << 10
	// MaxPlanNotices is how many notices of one kind an import gives. A last one counts the rest.
	MaxPlanNotices = 20
)

// PlanOptions say how a plan is imported. The zero value suits most files.
type PlanOptions struct {
	// DryRun adds nothing, and returns the tasks as they would be.
	DryRun bool
	// SkipUnknown leaves out the dependencies that name no task, as those on issues that a tracker has deleted.
	SkipUnknown bool
	// Encoding names that of a file that is not Unicode, such as windows-1251.
	Encoding string
	// Tag chooses one of the lists in a file of Taskmaster's. It is master, or the only one, unless set.
	Tag string
}

// ImportTasks adds all of its tasks or none. Those that an earlier import added are left as they are.
type ImportTasks struct {
	Write[PlanImported]
	Tasks []ImportedTask `json:"tasks"`
	// Context becomes the Plan of each new task.
	Context string `json:"context,omitempty"`
	// SkipUnknown and DryRun are as in PlanOptions.
	SkipUnknown bool `json:"skip_unknown,omitempty"`
	DryRun      bool `json:"dry_run,omitempty"`
}

// ImportedTask is a task from a file. Its After may name the Source of others.
type ImportedTask struct {
	TaskAdd
	Source string `json:"source"`
	// Former finds the task among those that release 0.2.0 imported.
	Former FormerTask `json:"former,omitzero"`
	// State is empty for an open task, else TaskDone, TaskCancelled or TaskBlocked.
	State  TaskState `json:"state,omitempty"`
	Reason string    `json:"reason,omitempty"`
	// Line is where the file has it.
	Line int `json:"line,omitempty"`
}

// FormerTask is what release 0.2.0 read on a line of a checklist, and the sources that it may have given that.
type FormerTask struct {
	// Title is the line as it is written, where that is not the task's title.
	Title   string   `json:"title"`
	Sources []string `json:"sources"`
}

// Validate checks the limits.
func (i ImportTasks) Validate() error {
	if len(i.Tasks) > MaxImportTasks {
		return Errorf(TooLarge, "there are %d tasks; one import takes %d", len(i.Tasks), MaxImportTasks)
	}
	if len(i.Context) > MaxPlanContext {
		return Errorf(TooLarge, "the plan's context has %d bytes; the limit is %d", len(i.Context), MaxPlanContext)
	}
	for _, t := range i.Tasks {
		err := cmp.Or(t.Validate(), CheckText("its id", t.Source, MaxTaskTitle))
		if t.State != "" && t.State != TaskBlocked && !t.State.Ended() {
			err = Errorf(InvalidInput, "a task cannot be imported as %q", Clip(string(t.State), 40))
		}
		if err != nil {
			return Errorf(CodeOf(err), "line %d: %s", t.Line, AsError(err).Message)
		}
	}
	return nil
}

// TasksImported counts the tasks of a file.
type TasksImported struct {
	Added int `json:"added"`
	// Known counts the tasks that the project had already.
	Known int `json:"known"`
}

// PlanImported answers ImportTasks.
type PlanImported struct {
	TasksImported
	// Notices say how the file was read, and what was left out or recognised.
	Notices []string `json:"notices,omitempty"`
	// Tasks and Context are given by a dry run alone.
	Tasks   []PlannedTask `json:"tasks,omitempty"`
	Context string        `json:"context,omitempty"`
}

// PlannedTask is a task of a file as the project would have it. One that is Known is as the project has it, in brief.
type PlannedTask struct {
	Task
	Line  int  `json:"line"`
	Known bool `json:"known,omitempty"`
}
