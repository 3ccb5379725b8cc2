package replica

import (
	"fmt"
	"log/slog"
)

// raftLog passes on raft's warnings and errors. Its other lines come with every attempt at an election.
type raftLog struct{ log *slog.Logger }

func (raftLog) Debug(...any)          {}
func (raftLog) Debugf(string, ...any) {}
func (raftLog) Info(...any)           {}
func (raftLog) Infof(string, ...any)  {}

func (r raftLog) Warning(v ...any)                 { r.log.Warn("raft: " + fmt.Sprint(v...)) }
func (r raftLog) Warningf(format string, v ...any) { r.Warning(fmt.Sprintf(format, v...)) }
func (r raftLog) Error(v ...any)                   { r.log.Error("raft: " + fmt.Sprint(v...)) }
func (r raftLog) Errorf(format string, v ...any)   { r.Error(fmt.Sprintf(format, v...)) }

func (raftLog) Panic(v ...any)                   { panic("raft: " + fmt.Sprint(v...)) }
func (r raftLog) Panicf(format string, v ...any) { r.Panic(fmt.Sprintf(format, v...)) }
func (r raftLog) Fatal(v ...any)                 { r.Panic(v...) }
func (r raftLog) Fatalf(format string, v ...any) { r.Panicf(format, v...) }
