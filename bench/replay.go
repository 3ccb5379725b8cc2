package main

var replayScenarios = []scenario{}
