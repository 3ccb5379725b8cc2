LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0

# A hub is replaced by a session with a higher semantic version.
VERSION ?= $(shell sed -n 's/^var version = "\(.*\)"$$/\1/p' crewlatch.go)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# The process tests that run with the race detector.
RACED ?= Land|Crew|Task|Stop|Mail
# The packages that start no goroutine, and so have no race to find.
UNRACED := hosts|machine|compress|globs|settings|shellscript|starter|tabular|taskfile|testreport|testrunner|textfile
# The time for each fuzz target.
FUZZTIME ?= 30s

.PHONY: build install demo test race lint bench torture plants soak fuzz dist e2e

build:
	CGO_ENABLED=0 go build -o bin/crewlatch ./cmd/crewlatch

install:
	CGO_ENABLED=0 go install ./cmd/crewlatch

demo: build
	bin/crewlatch demo

# Without cgo the tests share one build with the binary that they start. The slowest package starts first.
test:
	CGO_ENABLED=0 go test -vet=off ./cmd/crewlatch ./...

# The same with the race detector, also in that binary. It needs a C compiler.
race: export CGO_ENABLED = 1
race: export GOFLAGS += -race
race:
	go test -vet=off -timeout 30m $$(go list ./... | grep -vE '/(cmd/crewlatch|$(UNRACED))$$')
	go test -vet=off -timeout 30m -run '$(RACED)' ./cmd/crewlatch

lint:
	go vet ./...
	go vet -tags failpoints,soak ./cmd/crewlatch ./internal/failpoint
	$(LINT) run ./...

bench:
	go run ./bench $(ARGS)

torture:
	go run ./bench/torture $(ARGS)

plants:
	go run ./bench/torture -plants . $(ARGS)

soak:
	go run ./bench/soak $(ARGS)

fuzz:
	for package in $$(go list ./...); do \
		tests=$$(go test -list '^Fuzz' $$package) || exit; \
		for name in $$(echo "$$tests" | grep '^Fuzz'); do \
			go test $$package -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x -parallel 1 || exit; \
		done; \
	done

dist: build
	rm -rf dist && mkdir -p dist/completions
	for shell in bash zsh fish; do bin/crewlatch completion $$shell >dist/completions/crewlatch.$$shell || exit; done
	for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=crewlatch_$(VERSION)_$${os}_$$arch; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -o dist/$$name/crewlatch \
			-ldflags '-s -w -X github.com/crewlatch/crewlatch.version=$(VERSION)' ./cmd/crewlatch && \
		cp -R README.md docs dist/completions dist/$$name && tar -czf dist/$$name.tar.gz -C dist $$name && rm -r dist/$$name || exit; \
	done
	cd dist && rm -r completions && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz >SHA256SUMS

e2e: dist
	cmd/crewlatch/testdata/e2e/run $(ARGS)
