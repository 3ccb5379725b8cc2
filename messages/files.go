package messages

// Limits of the file tools.
const (
	// MaxFileBytes bounds a file that is read or searched.
	MaxFileBytes = 256 << 20
	// MaxFilePath is in characters, and MaxSearchPattern in bytes.
	MaxFilePath      = 4096
	MaxSearchPattern = 4096
	// MaxFilePage bounds the bytes of a page for which the caller gave a limit.
	MaxFilePage = 1 << 20

	DefaultSearchLimit = 50
	MaxSearchLimit     = 2000
	// MaxSearchOffset bounds the matches that a search may skip.
	MaxSearchOffset = 100_000
	// MaxMatchText is the bytes of a matching line that are shown.
	MaxMatchText = 300
)

// FileRead reads lines of a text file in the work tree.
type FileRead struct {
	Path string `json:"path" required:"true"`
	// StartLine counts from 1.
	StartLine int `json:"start_line,omitempty" default:"1"`
	// Limit is in lines. 0 is as many as fit PageBytes.
	Limit int `json:"limit,omitempty" desc:"lines"`
	// Encoding names that of a file without a byte order mark, such as windows-1251. Without it, bytes that are not UTF-8 are shown as U+FFFD.
	Encoding string `json:"encoding,omitempty"`
	// Cwd is a directory in the work tree that is meant. Empty is the caller's own.
	Cwd string `json:"cwd,omitempty" desc:"another work tree"`
}

// Validate checks the arguments.
func (r FileRead) Validate() error {
	if err := CheckText("path", r.Path, MaxFilePath); err != nil {
		return err
	}
	if err := CheckNotNegative("start_line", r.StartLine); err != nil {
		return err
	}
	return CheckNotNegative("limit", r.Limit)
}

// FilePage answers FileRead.
type FilePage struct {
	// Content is UTF-8 with LF line ends, however the file was saved.
	Content    string `json:"content"`
	TotalLines int    `json:"total_lines"`
	HasMore    bool   `json:"has_more"`
	// NextLine is the StartLine of the next page, if there is one.
	NextLine int `json:"next_line,omitempty"`
	// Truncated says that the page is one line, too long for it and cut.
	Truncated bool `json:"truncated,omitempty"`
	// Encoding says how a file was read that is not UTF-8. Notice names the first line that could not be read.
	Encoding string `json:"encoding,omitempty"`
	Notice   string `json:"notice,omitempty"`
}

// FileSearch finds the lines that match a regular expression.
type FileSearch struct {
	Pattern string `json:"pattern" required:"true" desc:"RE2"`
	// Path is a directory or a file. Empty is the whole work tree.
	Path string `json:"path,omitempty"`
	// Glob keeps the files that match, or with a leading ! the others.
	Glob   string `json:"glob,omitempty"`
	Limit  int    `json:"limit,omitempty" default:"50"`
	Offset int    `json:"offset,omitempty"`
	// Encoding is as in FileRead.
	Encoding string `json:"encoding,omitempty"`
	// Cwd is a directory in the work tree that is meant. Empty is the caller's own.
	Cwd string `json:"cwd,omitempty" desc:"another work tree"`
}

// Validate checks the arguments.
func (r FileSearch) Validate() error {
	switch {
	case r.Pattern == "":
		return Errorf(InvalidInput, "pattern must not be empty")
	case len(r.Pattern) > MaxSearchPattern || len(r.Glob) > MaxSearchPattern || len(r.Path) > MaxFilePath:
		return Errorf(InvalidInput, "pattern, path and glob have at most %d bytes each", MaxSearchPattern)
	case r.Offset < 0 || r.Offset > MaxSearchOffset:
		return Errorf(InvalidInput, "offset must be 0 to %d, not %d", MaxSearchOffset, r.Offset)
	}
	return CheckNotNegative("limit", r.Limit)
}

// FileMatches answers FileSearch. Matches are in the order of their paths and lines.
type FileMatches struct {
	Matches []FileMatch `json:"matches"`
	Count   int         `json:"count"`
	HasMore bool        `json:"has_more"`
	// Skipped names the first few things that could not be searched, each with the reason.
	Skipped []string `json:"skipped,omitempty"`
	// Notice says that the glob matched no file, or that some files were not UTF-8.
	Notice string `json:"notice,omitempty"`
}

// FileMatch is a matching line.
type FileMatch struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
}
