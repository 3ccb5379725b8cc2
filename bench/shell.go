package main

var shellScenarios = []scenario{}
