package load

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var pageClient = &http.Client{Timeout: rig.Patience, Transport: &http.Transport{DisableKeepAlives: true}}

// pageState is the part of the dashboard's state that its actions need.
type pageState struct {
	Project string `json:"project"`
}

// pageMemory names a memory to the dashboard, with its new content for a correction.
type pageMemory struct {
	Project string `json:"project"`
	ID      uint64 `json:"id"`
	Content string `json:"content,omitempty"`
}

type pageTask struct {
	messages.TaskAdd
	Project string `json:"project"`
}

// post makes and records one request of the dashboard's page.
func post[R any](c *Crew, action string, args any) (result R, made Call) {
	session, life := c.dashboard.await()
	made = Call{Life: life, Tool: "dashboard " + action, Begin: c.Now()}
	err := c.dashboard.notStarted()
	if session != nil {
		var body []byte
		if body, err = postTo(*c.page.Load(), action, args); err == nil {
			result, err = decodeReply[R](body)
		}
	}
	return result, c.ended(made, err)
}

func postTo(page, action string, args any) ([]byte, error) {
	address, token, _ := strings.Cut(page, "/#token=")
	request, err := http.NewRequest(http.MethodPost, address+"/api/"+action, bytes.NewReader(messages.MustJSON(args)))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := pageClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

// decodeReply reads a result as the dashboard and the commands give it. A failure is a *messages.Error.
func decodeReply[R any](body []byte) (result R, err error) {
	var failure messages.Error
	if err := json.Unmarshal(body, &failure); err != nil {
		return result, err
	}
	if failure.Code != "" {
		return result, &failure
	}
	return result, json.Unmarshal(body, &result)
}

// sendFromPage sends an agent mail.
func (l worker) sendFromPage() {
	token, to := l.crew.token(), l.other().Name
	sent, made := post[messages.Sent](l.crew, "send", messages.Send{To: to, Message: token})
	l.wrote(Write{Call: made, Item: mailItem(to, token), ID: fmt.Sprint(sent.ID)})
}

// correctFromPage replaces what an agent has remembered, and at times forgets the correction.
func (l worker) correctFromPage() {
	state, made := post[pageState](l.crew, "state", messages.GetOverview{})
	if made.Outcome != OK {
		return
	}
	wrong, right := l.crew.token(), l.crew.token()
	old, made := ask[messages.Remembered](l.other(), "remember", messages.Remember{Content: wrong + " is a mistake"})
	if l.wrote(Write{Call: made, Item: item(kindMemory, wrong), ID: fmt.Sprint(old.ID)}); made.Outcome != OK {
		return
	}
	corrected, made := post[messages.Remembered](l.crew, "correct", pageMemory{state.Project, old.ID, right + " is the truth"})
	l.wrote(Write{Call: made, Item: item(kindMemory, wrong), Removes: true})
	l.wrote(Write{Call: made, Item: item(kindMemory, right), ID: fmt.Sprint(corrected.ID)})
	if made.Outcome == OK && (l.crew.opts.Retention != 0 || l.oneIn(2)) {
		_, made = post[struct{}](l.crew, "forget", pageMemory{Project: state.Project, ID: corrected.ID})
		l.wrote(Write{Call: made, Item: item(kindMemory, right), Removes: true})
		post[struct{}](l.crew, "forget", pageMemory{Project: state.Project, ID: old.ID})
	}
}

// tendTasks unblocks the tasks whose owners died too often, and adds one if none is ready.
func (l worker) tendTasks() {
	blocked, made := post[messages.Tasks](l.crew, "tasks", messages.TaskList{State: messages.TaskBlocked})
	for _, task := range blocked.Tasks {
		post[struct{}](l.crew, "update-task", messages.TaskUpdate{ID: task.ID, Action: messages.TaskUnblock})
	}
	if made.Outcome != OK || blocked.States[messages.TaskReady] >= backlog {
		return
	}
	if state, made := post[pageState](l.crew, "state", messages.GetOverview{}); made.Outcome == OK {
		token := l.crew.token()
		added, made := post[messages.TaskAdded](l.crew, "add-task", pageTask{l.newTask(token), state.Project})
		l.wrote(Write{Call: made, Item: item(kindTask, token), ID: added.ID})
	}
}

// tendQueue at times also cancels a landing that is under way.
func (l worker) tendQueue() {
	if open, _ := l.crew.cancelBlocked(); len(open) > 0 && l.oneIn(6) {
		l.crew.cancelLanding(open[l.IntN(len(open))].ID)
	}
}

// cancelBlocked also cancels what waits for approval, which is a secret. It returns the landings that were open.
func (c *Crew) cancelBlocked() ([]messages.Landing, Call) {
	open, made := post[messages.LandingList](c, "landings", messages.ListLandings{Open: true})
	for _, landing := range open.Landings {
		if landing.Status == messages.LandingBlocked || landing.Status == messages.LandingAwaitingApproval {
			c.record(func(h *History) { h.Lands = append(h.Lands, LandCall{made, landing}) })
			c.cancelLanding(landing.ID)
		}
	}
	return open.Landings, made
}

func (c *Crew) cancelLanding(id string) {
	if landing, made := post[messages.Landing](c, "cancel-landing", messages.CancelLanding{ID: id}); made.Outcome == OK {
		c.record(func(h *History) { h.Lands = append(h.Lands, LandCall{made, landing.Brief()}) })
	}
}
