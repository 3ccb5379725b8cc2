package main

var meshScenarios = []scenario{}
