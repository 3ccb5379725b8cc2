module example.test/embedding

go 1.26.8

require github.com/crewlatch/crewlatch v0.0.0
