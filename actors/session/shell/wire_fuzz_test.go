package shell

import (
	"encoding/binary"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever bytes arrive, the frames that are read are a prefix of them, and only a whole one is.
func FuzzHelperFramesAreReadWholeOrNotAtAll(f *testing.F) {
	f.Add([]byte("r\x00\x00\x00\x02hix\x00\x00\x00\x00S\x00\x00\x00\x09cut"))
	f.Add([]byte("S\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		stream = stream[:min(len(stream), 2048)] // It must fit the socket's buffer.
		conn, theirs, err := socketPair()
		require.NoError(t, err)
		defer conn.Close()
		_, err = theirs.Write(stream)
		require.NoError(t, err)
		require.NoError(t, theirs.Close())
		for len(stream) >= headerBytes {
			end := headerBytes + int(binary.BigEndian.Uint32(stream[1:]))
			if end > len(stream) {
				break
			}
			got, err := receive(conn)
			require.NoError(t, err)
			require.Equal(t, frame{verb: verb(stream[0]), body: stream[headerBytes:end]}, got)
			stream = stream[end:]
		}
		_, err = receive(conn)
		require.Error(t, err)
	})
}

// A helper starts exactly the program that the session meant, and takes no body that a session would not write.
func FuzzAProgramSurvivesItsFrame(f *testing.F) {
	streams := [3]*os.File{os.Stdin, os.Stdout, os.Stderr}
	f.Add(program{path: "/bin/sh", dir: "/", args: []string{"sh", "-c", ""}, env: []string{"A=\xff"}, streams: streams, slot: os.Stdin}.frame().body, uint8(1))
	f.Add([]byte("\x02\x00\x00\x00\x00\x00a\x00b\x00"), uint8(2))
	f.Add([]byte("\x00\x00\x00\x00\x00\x00a\x00bc"), uint8(0))
	f.Fuzz(func(t *testing.T, body []byte, extra uint8) {
		sent := frame{verb: verbStart, body: body, files: []*os.File{os.Stdin, os.Stdout, os.Stderr, new(os.File), new(os.File)}[:3+extra%3]}
		if p, err := programOf(sent); err == nil {
			require.Equal(t, sent, p.frame())
		}
		texts := append(strings.Split(string(body), "\x00"), "")
		cut := 2 + int(extra)%(len(texts)-1)
		want := program{path: texts[0], dir: texts[1], args: texts[2:cut], env: texts[cut:], streams: streams}
		got, err := programOf(want.frame())
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
