package messages

import (
	"cmp"
	"encoding/json"
	"time"
)

// Limits of entities.
const (
	// MaxEntities is per tenant, and MaxEntityFields per entity.
	MaxEntities     = 50
	MaxEntityFields = 50
	// MaxFieldName and MaxRecordID are in characters.
	MaxFieldName = 64
	MaxRecordID  = 256
	// MaxRecordBytes bounds one record as JSON, so that a full page fits one message.
	MaxRecordBytes = 128 << 10
	// MaxPutRecords bounds the records and deletions of one EntityPut.
	MaxPutRecords = 10_000

	// MaxUploadParts and MaxUploadPartBytes bound one import.
	MaxUploadParts     = 8192
	MaxUploadPartBytes = 512 << 10
	// UploadRetention is how long the hub keeps the parts of an import that was never finished.
	UploadRetention = 6 * time.Hour
	// EntityChangeTimeout is how long one change may take, its wait for earlier ones included.
	EntityChangeTimeout = time.Hour
)

// FieldType is the type of an entity's field.
type FieldType string

// The types of fields. An integer has 64 bits, and a datetime is given back in UTC as RFC 3339.
const (
	FieldString   FieldType = "string"
	FieldInteger  FieldType = "integer"
	FieldFloat    FieldType = "float"
	FieldBoolean  FieldType = "boolean"
	FieldDatetime FieldType = "datetime"
)

// EntityField is one field of a declaration.
type EntityField struct {
	Name       string    `json:"name" required:"true"`
	Type       FieldType `json:"type" required:"true" enum:"string,integer,float,boolean,datetime"`
	Filterable bool      `json:"filterable,omitempty"`
	// Searchable is for strings only.
	Searchable bool `json:"searchable,omitempty"`
}

// Record is one record of an entity. Its values stay encoded, so no number loses a digit.
type Record map[string]RawJSON

// NewRecords encodes structs or maps as records.
func NewRecords[T any](values ...T) ([]Record, error) {
	var records []Record
	data, err := JSON(values)
	if err == nil {
		err = json.Unmarshal(data, &records)
	}
	if err != nil {
		return nil, Errorf(InvalidInput, "each record must encode as a JSON object: %v", err)
	}
	return records, nil
}

// EntityDeclare makes an entity, or changes it and keeps its records.
type EntityDeclare struct {
	Write[EntityInfo]
	Name   string        `json:"name" required:"true"`
	Fields []EntityField `json:"fields" required:"true"`
}

// Patience implements Patient.
func (EntityDeclare) Patience() time.Duration { return EntityChangeTimeout }

// EntityInfo describes an entity.
type EntityInfo struct {
	Name   string        `json:"name"`
	Fields []EntityField `json:"fields"`
	// Records is nil for an entity of an outside server, which does not tell.
	Records *int     `json:"records,omitempty"`
	Tools   []string `json:"tools,omitempty"`
}

// EntityPut stores and deletes records, all or none. A record replaces the one with its id.
type EntityPut struct {
	Write[EntityChanged]
	Entity  string   `json:"entity" required:"true"`
	Records []Record `json:"records,omitempty"`
	Delete  []string `json:"delete,omitempty" desc:"ids"`
}

// Patience implements Patient.
func (EntityPut) Patience() time.Duration { return EntityChangeTimeout }

// Validate checks the size of the change.
func (p EntityPut) Validate() error {
	switch n := len(p.Records) + len(p.Delete); {
	case p.Records == nil && p.Delete == nil:
		return Errorf(InvalidInput, "give records to store, or ids to delete")
	case n > MaxPutRecords:
		return Errorf(TooLarge, "%d records and deletions are more than the %d of one call; make several, or use `crewlatch entity import`", n, MaxPutRecords)
	}
	return nil
}

// EntityChanged answers EntityPut and ImportRecords.
type EntityChanged struct {
	Entity  string `json:"entity"`
	Created int    `json:"created"`
	Updated int    `json:"updated"`
	Deleted int    `json:"deleted"`
	// Records is how many the entity now has.
	Records int `json:"records"`
	// NewIDs are the ids made for the records of an EntityPut that had none, in order.
	NewIDs []string `json:"new_ids,omitempty"`
	// Undeclared names fields that were stored, but that no result shows until they are declared.
	Undeclared []string `json:"undeclared,omitempty"`
}

// EntityDrop deletes an entity with its records, and is answered with what it was.
type EntityDrop struct {
	Release[EntityInfo]
	Name string `json:"name"`
}

// Patience implements Patient.
func (EntityDrop) Patience() time.Duration { return EntityChangeTimeout }

// ListEntities asks for the tenant's entities.
type ListEntities struct{ Read[EntityList] }

// EntityList holds entities by name.
type EntityList struct {
	Entities []EntityInfo `json:"entities"`
}

// EntityQuery is the arguments of entity_query: a filter with Field and Value, a
// search with Query, all records with Entity alone, and the entities with nothing.
type EntityQuery struct {
	Entity string  `json:"entity,omitempty"`
	Field  string  `json:"field,omitempty"`
	Value  RawJSON `json:"value,omitempty"`
	Query  string  `json:"query,omitempty"`
	Limit  *int    `json:"limit,omitempty"`
	Offset *int    `json:"offset,omitempty"`
}

// UploadRecords stores one part of an import. No query sees it.
type UploadRecords struct {
	Write[Done]
	Upload string `json:"upload"`
	// Part counts from 0.
	Part int `json:"part"`
	// Records is a JSON array of Record.
	Records RawJSON `json:"records"`
}

// Validate checks the part's size and number.
func (u UploadRecords) Validate() error {
	if len(u.Records) > MaxUploadPartBytes {
		return Errorf(TooLarge, "a part of an import has %d bytes; the limit is %d", len(u.Records), MaxUploadPartBytes)
	}
	return checkUpload(u.Upload, u.Part, MaxUploadParts-1)
}

// ImportRecords puts the uploaded records into an entity, all or none.
type ImportRecords struct {
	Write[EntityChanged]
	Entity string `json:"entity"`
	// Fields declare the entity in the same step, if it does not exist.
	Fields []EntityField `json:"fields,omitempty"`
	Upload string        `json:"upload"`
	Parts  int           `json:"parts"`
}

// Patience implements Patient.
func (ImportRecords) Patience() time.Duration { return EntityChangeTimeout }

// Validate checks the number of parts.
func (i ImportRecords) Validate() error { return checkUpload(i.Upload, i.Parts, MaxUploadParts) }

func checkUpload(upload string, part, most int) error {
	if part > most {
		return Errorf(TooLarge, "an import may have %d parts of %d bytes; split the file", MaxUploadParts, MaxUploadPartBytes)
	}
	return cmp.Or(CheckText("upload", upload, 32), CheckNotNegative("part", part))
}

// ImportProgress is the event that tells the importing session how many records are staged.
type ImportProgress struct {
	Upload  string `json:"upload"`
	Records int    `json:"records"`
}

// ExportRecords asks for the records whose ids come after one.
type ExportRecords struct {
	Read[RecordPage]
	Entity string `json:"entity"`
	After  string `json:"after,omitempty"`
}

// RecordPage answers ExportRecords.
type RecordPage struct {
	Fields  []EntityField `json:"fields"`
	Records []RawJSON     `json:"records"`
	// Next is the After of the next page, or empty on the last.
	Next string `json:"next,omitempty"`
}

// EntityRecord is a stored declaration.
type EntityRecord struct {
	Name string `json:"name"`
	// Fields is empty for an entity that does not exist, but has left something to sweep up.
	Fields  []EntityField `json:"fields,omitempty"`
	Records int           `json:"records"`
	// Version is the number of the last change that is visible.
	Version uint64 `json:"version"`
	// HighestID is the highest integer that has been an id. Where id is an integer, the next one made follows it.
	HighestID int64 `json:"highest_id,omitempty"`
}

// ImportOptions settle what a file leaves ambiguous. With the zero value an ambiguous file is refused.
type ImportOptions struct {
	// DateOrder is "dmy" or "mdy", for dates like 01/02/2025.
	DateOrder string
	// Decimal is "point" or "comma", for numbers like 1,234.
	Decimal string
	// Encoding names that of a file without a byte order mark, such as windows-1251. Without it, a file that is not Unicode is refused.
	Encoding string
}

// Validate checks the spelling of the options.
func (o ImportOptions) Validate() error {
	if o.DateOrder != "" && o.DateOrder != "dmy" && o.DateOrder != "mdy" {
		return Errorf(InvalidInput, "the date order must be dmy or mdy, not %q", o.DateOrder)
	}
	if o.Decimal != "" && o.Decimal != "point" && o.Decimal != "comma" {
		return Errorf(InvalidInput, "the decimal mark must be point or comma, not %q", o.Decimal)
	}
	return nil
}

// Imported reports an import.
type Imported struct {
	EntityChanged
	// Inferred is the declaration that was made, if there was none.
	Inferred []EntityField `json:"inferred,omitempty"`
	// Notes say what was guessed or left out.
	Notes []string `json:"notes,omitempty"`
}

// ExportFormat is the format of an export.
type ExportFormat string

// The formats of an export.
const (
	ExportCSV       ExportFormat = "csv"
	ExportTSV       ExportFormat = "tsv"
	ExportJSON      ExportFormat = "json"
	ExportJSONLines ExportFormat = "jsonl"
)

// Validate checks that f is one of the formats.
func (f ExportFormat) Validate() error {
	if f != ExportCSV && f != ExportTSV && f != ExportJSON && f != ExportJSONLines {
		return Errorf(InvalidInput, "the format must be csv, tsv, json or jsonl, not %q", f)
	}
	return nil
}
