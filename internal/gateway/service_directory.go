package gateway

// This file holds the service's methods that describe the network. Every caller who has logged in may read that.

import (
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
)

// NetworkID returns the id of the network that this node belongs to.
func (s *Service) NetworkID() string { return s.ledger.Identity().Genesis.Network }

// GenesisFile returns the network's genesis file.
func (s *Service) GenesisFile() []byte { return s.ledger.Identity().Genesis.File() }

// Network returns the directory, with the registered actors, their services and the models. None of those lists is nil.
func (s *Service) Network() (client.Network, error) {
	actors, err := s.ledger.Actors()
	if err != nil {
		return client.Network{}, err
	}
	models, err := s.ledger.Models()
	if err != nil {
		return client.Network{}, err
	}
	directory, _ := s.ledger.Directory()
	withLinkVotes := *directory
	withLinkVotes.Votes = append(slices.Clip(directory.Votes), s.ledger.LinkVotes()...)
	return client.Network{
		Directory: withLinkVotes, Services: servicesOf(actors),
		Actors: append([]op.ActorInfo{}, actors...), Models: append([]op.ModelInfo{}, models...),
	}, nil
}

// Model returns one revision of a type's model, or with 0 the latest.
func (s *Service) Model(assetType string, revision uint64) (op.ModelInfo, error) {
	return s.ledger.Model(assetType, revision)
}

// servicesOf lists the services that the actors provide, sorted by name.
func servicesOf(actors []op.ActorInfo) []op.Service {
	providers := map[op.Addressee][]op.Actor{}
	for _, info := range actors {
		for _, name := range info.Services {
			service := op.ServiceOf(info.Actor.Member(), name)
			providers[service] = append(providers[service], info.Actor)
		}
	}
	list := []op.Service{}
	for _, service := range slices.Sorted(maps.Keys(providers)) {
		list = append(list, op.Service{Service: service, Actors: providers[service]})
	}
	return list
}
