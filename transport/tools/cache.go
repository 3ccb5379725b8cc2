package tools

var cacheTools = []*Tool{}
