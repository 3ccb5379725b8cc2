package main

var entityScenarios = []scenario{}
