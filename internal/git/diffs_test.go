package git

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestLargeFilesDoNotCrowdOutTheSmallOnes(t *testing.T) {
	const room = 16 * leastShare
	rapid.Check(t, func(t *rapid.T) {
		var files []string
		for i := range rapid.IntRange(0, 40).Draw(t, "files") {
			width := rapid.SampledFrom([]int{1, 80, 3 * room}).Draw(t, "width")
			lines := rapid.SampledFrom([]int{0, 3, 2 * room / width}).Draw(t, "lines")
			files = append(files, fmt.Sprintf("%sa/%d b/%[2]d\n", fileMark, i)+strings.Repeat("+"+strings.Repeat("x", width)+"\n", min(lines, 2000)))
		}
		whole, piece := strings.Join(files, ""), rapid.IntRange(7, 5000).Draw(t, "piece")
		patch, err := FitPatch(room, func(w io.Writer) error {
			for some := range slices.Chunk([]byte(whole), piece) {
				_, _ = w.Write(some)
			}
			return nil
		})
		require.NoError(t, err)
		if len(whole) <= room {
			require.Equal(t, whole, patch)
		}
		patch, full := strings.CutSuffix(patch, filesCut)
		kept := strings.Split(patch, fileMark)[1:]
		require.Equal(t, full, len(kept) < len(files))
		require.True(t, !full || len(kept) >= room/leastShare)
		require.LessOrEqual(t, len(strings.ReplaceAll(patch, fileCut, "")), room)
		for i, text := range kept {
			text, cut := strings.CutSuffix(fileMark+text, fileCut)
			require.True(t, strings.HasPrefix(files[i], text) && strings.HasSuffix(text, "\n"))
			require.Equal(t, cut, text != files[i])
			require.True(t, !cut || len(files[i]) > leastShare)
		}
	})
}
