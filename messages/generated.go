package messages

import (
	"log/slog"
	"time"
)

// Limits of generated tools.
const (
	// GeneratedPrefix starts the name of every generated tool.
	GeneratedPrefix = "cr_"
	// MaxGeneratedName leaves room for the prefix that hosts add to a name.
	MaxGeneratedName = 48
	// MaxGeneratedTools bounds those that a session lists.
	MaxGeneratedTools = 64

	DefaultRetrieveLimit = 20
	MaxRetrieveLimit     = 100

	// ListingTimeout bounds one fetch of the listing, and RetrieveTimeout one call.
	ListingTimeout  = 5 * time.Second
	RetrieveTimeout = 30 * time.Second
	// ListingLifetime is how long a listing counts as fresh, and ListingFailureLifetime how long a failed fetch does.
	ListingLifetime        = 30 * time.Second
	ListingFailureLifetime = 5 * time.Second
)

// Codes of generated tools.
const (
	// Unavailable says that the source of the generated tools gave no usable answer.
	Unavailable Code = "unavailable"
	// WitnessDivergence says that a server does not know a head of its audit chain that it once signed.
	WitnessDivergence Code = "witness_divergence"
)

// GeneratedOptions say where a session gets its generated tools. The zero value is the hub.
type GeneratedOptions struct {
	// URL is an outside server of the retriever API, and Key the bearer key for it.
	URL string
	Key string `json:"-"`
}

// LogValue keeps the key out of logs.
func (o GeneratedOptions) LogValue() slog.Value { return slog.StringValue(o.URL) }

// RetrieveOp is a way to select records.
type RetrieveOp string

// The operations. RetrieveAll is the hub's own, and no part of the retriever API.
const (
	RetrieveFilter RetrieveOp = "filter"
	RetrieveSearch RetrieveOp = "search"
	RetrieveAll    RetrieveOp = "all"
)

// ToolSpec describes a generated tool.
type ToolSpec struct {
	Name        string       `json:"name"`
	Description string       `json:"description"`
	InputSchema RawJSON      `json:"input_schema"`
	Metadata    ToolMetadata `json:"metadata"`
}

// ToolMetadata says what a call of a generated tool retrieves.
type ToolMetadata struct {
	Entity string `json:"entity"`
	// Field is nil for a search.
	Field            *string    `json:"field"`
	Operation        RetrieveOp `json:"operation"`
	FieldType        FieldType  `json:"field_type,omitempty"`
	SearchableFields []string   `json:"searchable_fields,omitempty"`
}

// ListToolSpecs asks for the tenant's generated tools.
type ListToolSpecs struct{ Read[ToolSpecs] }

// ToolSpecs answers ListToolSpecs.
type ToolSpecs struct {
	Data []ToolSpec `json:"data"`
}

// ToolSpecsChanged is the event that tells every session of a tenant to fetch the listing again.
type ToolSpecsChanged struct{}

// Retrieve selects records of an entity.
type Retrieve struct {
	Read[Retrieved]
	Entity string     `json:"entity,omitempty"`
	Op     RetrieveOp `json:"op"`
	Field  string     `json:"field,omitempty"`
	Value  RawJSON    `json:"value,omitempty"`
	Query  string     `json:"query,omitempty"`
	Limit  *int       `json:"limit,omitempty"`
	Offset *int       `json:"offset,omitempty"`
}

// Retrieved is a page of records.
type Retrieved struct {
	// Results are JSON objects with id and the declared fields.
	Results []RawJSON     `json:"results"`
	Meta    RetrievedMeta `json:"meta"`
}

// RetrievedMeta places a page among all matches.
type RetrievedMeta struct {
	TotalCount int `json:"total_count"`
	Limit      int `json:"limit"`
	Offset     int `json:"offset"`
}

// RetrieveFailure is the details of a failure of a generated tool: the status and code of the retriever API.
type RetrieveFailure struct {
	Status int    `json:"status"`
	Reason string `json:"reason,omitempty"`
}
