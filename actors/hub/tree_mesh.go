package hub

var meshChildren = []child{}
