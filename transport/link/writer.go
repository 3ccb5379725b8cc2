package link

import (
	"net/http"
	"time"
)

// BeforeHeader returns w with fn called once, at the last moment at which a header can be set.
func BeforeHeader(w http.ResponseWriter, fn func()) http.ResponseWriter {
	return &stamping{ResponseWriter: w, fn: fn}
}

type stamping struct {
	http.ResponseWriter
	fn func()
}

func (w *stamping) stamp() {
	if fn := w.fn; fn != nil {
		w.fn = nil
		fn()
	}
}

func (w *stamping) WriteHeader(status int) {
	w.stamp()
	w.ResponseWriter.WriteHeader(status)
}

func (w *stamping) Write(p []byte) (int, error) {
	w.stamp()
	return w.ResponseWriter.Write(p)
}

func (w *stamping) FlushError() error {
	w.stamp()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *stamping) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Impatient returns w with a limit on how long a reader may hold up one write. After a flush it may stay silent.
func Impatient(w http.ResponseWriter, stall time.Duration) http.ResponseWriter {
	return impatient{w, stall}
}

type impatient struct {
	http.ResponseWriter
	stall time.Duration
}

func (w impatient) Write(p []byte) (int, error) {
	if err := http.NewResponseController(w.ResponseWriter).SetWriteDeadline(time.Now().Add(w.stall)); err != nil {
		return 0, err
	}
	return w.ResponseWriter.Write(p)
}

func (w impatient) FlushError() error {
	control := http.NewResponseController(w.ResponseWriter)
	if err := control.Flush(); err != nil {
		return err
	}
	return control.SetWriteDeadline(time.Time{})
}

func (w impatient) Unwrap() http.ResponseWriter { return w.ResponseWriter }
