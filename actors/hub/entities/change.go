package entities

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/crewlatch/crewlatch/internal/entity"
	"github.com/crewlatch/crewlatch/messages"
	"github.com/crewlatch/crewlatch/persistence"
)

// maxSearchEdits is the size of change past which a search index is loaded again rather than brought up to date.
const maxSearchEdits = messages.MaxPutRecords

// change takes an entity from one version to the next. It runs outside the actor, and stores through it.
type change struct {
	tenant   string
	snap     persistence.Snapshot
	from, to shape
	// store hands over one stage.
	store func([]persistence.Op) error

	// edits are those not yet in a stage.
	edits  []persistence.Edit
	cost   int
	stages uint64
	// touched holds the ids that the caller gave.
	touched map[string]struct{}
	result  messages.EntityChanged
	// search is nil if the search index is not loaded, or cannot follow this change.
	search *searchEdits
}

// ops returns the last commit, which makes the change visible.
func (c *change) ops() (ops []persistence.Op) {
	if c.stages > 0 {
		ops = c.to.cells.Stage(c.to.Version, c.stages, c.edits)
	} else {
		for _, edit := range c.edits {
			ops = append(ops, edit.Apply())
		}
	}
	return append(ops, persistence.Entities.In(c.tenant).Str(c.to.Name).Put(c.to.EntityRecord))
}

func (c *change) edit(edit persistence.Edit) error {
	if len(c.edits) == persistence.MaxEdits || c.cost+edit.Cost() > persistence.MaxEditCost {
		ops := c.to.cells.Stage(c.to.Version, c.stages, c.edits)
		if c.stages == 0 && !c.from.exists() {
			// After a crash this is how the stages are found.
			ops = append(ops, persistence.Entities.In(c.tenant).Str(c.from.Name).Put(c.from.EntityRecord))
		}
		c.edits, c.cost, c.stages = c.edits[:0], 0, c.stages+1
		if err := c.store(ops); err != nil {
			return err
		}
	}
	c.edits, c.cost = append(c.edits, edit), c.cost+edit.Cost()
	return nil
}

// replace puts one row in the place of another. Either may be none.
func (c *change) replace(id string, before, after row) error {
	var edits []persistence.Edit
	if !bytes.Equal(before.data, after.data) {
		edits = append(edits, persistence.Edit{Key: c.to.rowKey(id), Before: before.data, After: after.data})
	}
	was, is := c.from.indexKeys(before), c.to.indexKeys(after)
	for _, key := range was {
		if !slices.Contains(is, key) {
			edits = append(edits, persistence.Edit{Key: key, Before: []byte(id)})
		}
	}
	for _, key := range is {
		if !slices.Contains(was, key) {
			edits = append(edits, persistence.Edit{Key: key, After: []byte(id)})
		}
	}
	for _, edit := range edits {
		if err := c.edit(edit); err != nil {
			return err
		}
	}
	if c.search != nil && len(edits) > 0 {
		if c.search.add(id, c.from, before, after); len(c.search.edits) > maxSearchEdits {
			c.search = nil
		}
	}
	return nil
}

// declare gives the entity new fields, and converts and indexes its records for them.
func (c *change) declare(fields []messages.EntityField) error {
	c.to.Fields = fields
	if slices.Equal(c.from.Fields, fields) || !c.from.exists() {
		return nil
	}
	c.search = nil
	return c.from.eachRow(c.snap, "", func(before row) (bool, error) {
		after, err := c.to.newRow(before.id, before.values)
		if err == nil {
			err = keepsIntegers(fields, before, after)
		}
		if err != nil {
			return false, within(fmt.Sprintf("the stored record %q does not fit this declaration", before.id), err)
		}
		return true, c.replace(before.id, before, after)
	})
}

// keepsIntegers fails if a conversion to float has rounded an integer, which no later declaration could undo.
func keepsIntegers(fields []messages.EntityField, before, after row) error {
	for _, f := range fields {
		if f.Type != messages.FieldFloat {
			continue
		}
		was, _ := entity.Text(before.values[f.Name])
		is, _ := entity.Text(after.values[f.Name])
		if n, err := strconv.ParseInt(was, 10, 64); err == nil && strconv.FormatInt(n, 10) != is {
			return messages.Errorf(messages.InvalidInput, "as a float its %s would change from %s to %s", f.Name, was, is)
		}
	}
	return nil
}

// touch returns the stored row of an id that the change has not met before.
func (c *change) touch(id string) (row, error) {
	if _, twice := c.touched[id]; twice {
		return row{}, messages.Errorf(messages.InvalidInput, "the id %q is given twice", id)
	}
	c.touched[id] = struct{}{}
	if c.from.Records == 0 {
		return row{}, nil
	}
	return c.from.row(c.snap, id)
}

// put stores a record, and returns its id if that had to be made.
func (c *change) put(record messages.Record) (made string, err error) {
	var id string
	var before row
	switch declared, _ := entity.Field(c.to.Fields, entity.ID); {
	case len(record) == 0:
		return "", messages.Errorf(messages.InvalidInput, "it has no fields")
	case !entity.Absent(record[entity.ID]):
		if id, err = entity.RecordID(c.to.Fields, record[entity.ID]); err == nil {
			before, err = c.touch(id)
		}
	case declared.Type == messages.FieldInteger && c.to.HighestID == math.MaxInt64:
		return "", messages.Errorf(messages.InvalidInput, "id is required: there is no integer above the highest id")
	case declared.Type == messages.FieldInteger:
		made = strconv.FormatInt(c.to.HighestID+1, 10)
		before, err = c.touch(made)
	default:
		made = uuid.Must(uuid.NewV7()).String() // They ascend, so records stay in the order in which they came.
	}
	if err != nil {
		return "", err
	}
	after, err := c.to.newRow(cmp.Or(id, made), record)
	if err != nil {
		return "", err
	}
	if before.id == "" {
		c.result.Created++
		c.to.Records++
	} else {
		c.result.Updated++
	}
	c.noteID(after.id)
	c.noteUndeclared(after)
	return made, c.replace(after.id, before, after)
}

func (c *change) noteID(id string) {
	if n, err := strconv.ParseInt(id, 10, 64); err == nil {
		c.to.HighestID = max(c.to.HighestID, n)
	}
}

func (c *change) noteUndeclared(r row) {
	for name := range r.values {
		if _, declared := entity.Field(c.to.Fields, name); declared || name == entity.ID {
			continue
		}
		name = messages.Clip(name, messages.MaxFieldName)
		if at, noted := slices.BinarySearch(c.result.Undeclared, name); !noted && len(c.result.Undeclared) < messages.MaxEntityFields {
			c.result.Undeclared = slices.Insert(c.result.Undeclared, at, name)
		}
	}
}

func (c *change) delete(given string) error {
	id, err := entity.RecordID(c.to.Fields, entity.Quote(given))
	if err != nil {
		return err
	}
	before, err := c.touch(id)
	if err != nil || before.id == "" {
		return err
	}
	c.result.Deleted++
	c.to.Records--
	return c.replace(id, before, row{})
}

func (c *change) putAll(req messages.EntityPut) error {
	for _, record := range req.Records { // No id is made that a later record brings.
		id, _ := entity.Text(record[entity.ID])
		c.noteID(id)
	}
	for i, record := range req.Records {
		made, err := c.put(record)
		if err != nil {
			return within(fmt.Sprintf("records[%d]", i), err)
		}
		if made != "" {
			c.result.NewIDs = append(c.result.NewIDs, made)
		}
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(req.Delete))) {
		if err := c.delete(id); err != nil {
			return within(fmt.Sprintf("delete[%d]", slices.Index(req.Delete, id)), err)
		}
	}
	return nil
}

// putUpload stores the records of an import's parts, and reports after each how many it has done.
func (c *change) putUpload(req messages.ImportRecords, progress func(records int)) error {
	done := 0
	for part := range req.Parts {
		data, found, err := uploadKey(c.tenant, req.Upload, part).Get(c.snap)
		if err != nil {
			return err
		}
		var records []messages.Record
		if !found || json.Unmarshal(data, &records) != nil {
			return messages.Errorf(messages.InvalidInput, "part %d of the import has expired or is no list of records; import the file again", part)
		}
		for _, record := range records {
			done++
			if _, err := c.put(record); err != nil {
				return within(fmt.Sprint("record ", done), err)
			}
		}
		progress(done)
	}
	return nil
}

func (c *change) changed() messages.EntityChanged {
	c.result.Entity, c.result.Records = c.to.Name, c.to.Records
	return c.result
}

func uploadKey(tenant, upload string, part int) persistence.Key[[]byte] {
	return persistence.Uploads.In(tenant).Str(upload).Num(uint64(part))
}

// within says where a bad input lies. Other failures pass as they are.
func within(place string, err error) error {
	if failure := messages.AsError(err); failure.Code == messages.InvalidInput || failure.Code == messages.TooLarge {
		return messages.Errorf(failure.Code, "%s: %s. Nothing was changed", place, failure.Message)
	}
	return err
}
