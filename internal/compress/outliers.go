package compress

import (
	"slices"
	"strconv"
	"strings"
)

const (
	// A column with at most fewValues distinct values is one of codes or states. Up to maxRare of each rare value are outliers.
	fewValues, maxRare = 8, 5
	// In any other column, a number is an outlier if it is farFactor times as large as nine in ten.
	farFactor = 8
	// maxColumns bounds the numbers of one text that are compared.
	maxColumns = 16
)

// table finds the rows, which are lines or the items of a list, that differ from their like. The zero value is empty.
type table struct{ columns map[column][]cell }

// column is a position in the rows of one shape.
type column struct {
	shape string
	at    int
}

type cell struct {
	row   int
	value string
}

func (t *table) add(c column, row int, value string) {
	if t.columns == nil {
		t.columns = map[column][]cell{}
	}
	t.columns[c] = append(t.columns[c], cell{row, value})
}

// addNumbers enters each number of a text in a column of the texts that differ only in their numbers. It returns the text without them.
func (t *table) addNumbers(row int, path, text string) (shape string) {
	var rest strings.Builder
	numbers := make([]string, 0, maxColumns)
	for i := 0; i < len(text); i++ {
		if !isDigit(text[i]) {
			rest.WriteByte(text[i])
			continue
		}
		start := i
		for i+1 < len(text) && (isDigit(text[i+1]) || text[i+1] == '.' && i+2 < len(text) && isDigit(text[i+2])) {
			i++
		}
		if rest.WriteByte('0'); len(numbers) < maxColumns {
			numbers = append(numbers, text[start:i+1])
		}
	}
	key := path + rest.String()
	for at, number := range numbers {
		t.add(column{key, at}, row, number)
	}
	return rest.String()
}

// outliers returns the rows that stand out, the most unusual first.
func (t *table) outliers() []int {
	peers := map[int]int{}
	for _, cells := range t.columns {
		if len(cells) >= minSimilar {
			columnOutliers(cells, func(row, like int) {
				if known, found := peers[row]; !found || like < known {
					peers[row] = like
				}
			})
		}
	}
	rows := make([]int, 0, len(peers))
	for row := range peers {
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b int) int {
		if peers[a] != peers[b] {
			return peers[a] - peers[b]
		}
		return a - b
	})
	return rows
}

// columnOutliers reports each outlier with the number of rows that are like it.
func columnOutliers(cells []cell, found func(row, like int)) {
	counts, commonest := map[string]int{}, cells[0].value
	for _, c := range cells {
		if counts[c.value]++; counts[c.value] > counts[commonest] {
			commonest = c.value
		}
		if len(counts) > fewValues {
			break
		}
	}
	if len(counts) > fewValues || 2*counts[commonest] < len(cells) {
		farNumbers(cells, found)
		return
	}
	seen := map[string]int{}
	for _, c := range cells {
		// Of a value that is no rarity, the first shows that it occurs.
		rare := counts[c.value] <= len(cells)/10
		if seen[c.value]++; c.value != commonest && (seen[c.value] == 1 || rare && seen[c.value] <= maxRare) {
			found(c.row, counts[c.value]*seen[c.value])
		}
	}
}

func farNumbers(cells []cell, found func(row, like int)) {
	numbers := make([]float64, len(cells))
	for i, c := range cells {
		numbers[i], _ = strconv.ParseFloat(c.value, 64)
	}
	sorted := slices.Sorted(slices.Values(numbers))
	least := max(farFactor*sorted[(len(sorted)-1)*9/10], sorted[len(sorted)-maxRare])
	for i, n := range numbers {
		if n > 0 && n >= least {
			found(cells[i].row, 1)
		}
	}
}
