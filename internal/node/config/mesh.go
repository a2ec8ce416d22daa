package config

// Mesh says how this node links to others, and what crosses between members.
type Mesh struct {
	Routing   string   `yaml:"routing" oneof:"events subscriptions both"`
	Transport string   `yaml:"transport" oneof:"tcp quic"`
	Export    []Export `yaml:"export"`
	Import    []Import `yaml:"import"`
	Local     []string `yaml:"local"`
}

// Export lets topics leave for other members. "*" is every member.
type Export struct {
	Topics  []string `yaml:"topics"`
	Members []string `yaml:"members"`
}

// Import lets other members' topics in, with Prefix put before them.
type Import struct {
	Topics  []string `yaml:"topics"`
	Members []string `yaml:"members"`
	Prefix  string   `yaml:"prefix"`
}
