package main

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/crewlatch/crewlatch/bench/rig"
	"github.com/crewlatch/crewlatch/messages"
)

var entityScenarios = []scenario{{"entity/filter", benchEntityFilter}}

// filterMatches is how many records a selective filter finds.
const filterMatches = 10

// benchEntityFilter gives each size a hub of its own, so that the baseline's store is small too.
func benchEntityFilter(l *lab) error {
	sizes := []int{l.size(1_000_000), l.size(10_000)}
	var filters []operation
	for i, records := range sizes {
		w, err := l.world()
		if err != nil {
			return err
		}
		s, serveErr := w.Serve("--agent", "reader")
		took, importErr := importOrders(w, records)
		if err := errors.Join(serveErr, importErr); err != nil {
			return err
		}
		if i == 0 {
			l.report(figure{Name: fmt.Sprintf("import of %d CSV rows", records), Unit: "rows/s", Value: float64(records) / took.Seconds()})
		}
		filters = append(filters, func(i int) error {
			const stride = 7919 // A prime, so that the calls range over the whole index.
			page, err := rig.Call[messages.Retrieved](s, "cr_filter_order_by_customer", fmt.Sprintf(`{"customer":%d}`, i*stride%(records/filterMatches)))
			if err == nil && len(page.Results) != filterMatches {
				err = fmt.Errorf("a filter found %d records, not %d", len(page.Results), filterMatches)
			}
			return err
		})
	}
	took, err := l.timeEach(l.size(3000), filters...)
	if err == nil {
		l.report(latency(fmt.Sprintf("selective filter among %d records", sizes[0]), took[0], fmt.Sprintf("among %d", sizes[1]), took[1].median(), 2))
	}
	return err
}

// importOrders spreads each customer's records over the whole table.
func importOrders(w *rig.World, records int) (time.Duration, error) {
	var file strings.Builder
	file.WriteString("id,customer,amount,note\n")
	for i := range records {
		fmt.Fprintf(&file, "%d,%d,%d.5,order number %d\n", i, i%(records/filterMatches), i%997, i)
	}
	if out := w.Run("", "entity", "declare", "order", "customer:integer:filterable", "amount:float", "note:string:searchable"); out.Code != 0 {
		return 0, fmt.Errorf("declaring: %s", out.Stderr)
	}
	began := time.Now()
	if out := w.Run(file.String(), "entity", "import", "order", "-"); out.Code != 0 {
		return 0, fmt.Errorf("importing: %s", out.Stderr)
	}
	return time.Since(began), nil
}
