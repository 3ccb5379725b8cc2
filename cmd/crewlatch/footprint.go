package main

import cmap "github.com/orcaman/concurrent-map"

// protoactor's registry is 1,024 concurrent maps of SHARD_COUNT shards each. At
// the default of 32 that is 32,768 maps to build in every session's start. The
// setting is process-wide, so the binary makes it and the library does not.
func init() { cmap.SHARD_COUNT = 1 }
