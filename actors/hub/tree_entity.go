package hub

var entityChildren = []child{}
