LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
# The race detector needs a C compiler. Without one the tests still run.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: build install demo test lint bench

build:
	CGO_ENABLED=0 go build -o bin/crewlatch ./cmd/crewlatch

install:
	CGO_ENABLED=0 go install ./cmd/crewlatch

demo: build
	bin/crewlatch demo

test:
	go test $(RACE) ./...

lint:
	go vet ./...
	$(LINT) run ./...

bench:
	go run ./bench $(ARGS)
