package chaos

import (
	"context"
	"fmt"
	"math"
)

func rotateToken(ctx context.Context, b *blow) (string, error) {
	retire, err := b.rotate(ctx, b.pickUsers())
	if err != nil {
		return "", err
	}
	if len(retire) == 0 {
		return "", missed("the token command gave the same token again")
	}
	wait(ctx, b.lasts)
	for _, refuse := range retire {
		refuse()
	}
	return fmt.Sprintf("tokens rotated: %d", len(retire)), nil
}

func expireToken(ctx context.Context, b *blow) (string, error) {
	refusals := b.Wire.Refusals()
	users := b.pickUsers()
	for _, user := range users {
		b.Credentials.Expire(user)
	}
	if b.endure(ctx, refusals) == 0 {
		return "", missed("no request carried an expired token")
	}
	return fmt.Sprintf("tokens expired: %d", len(users)), nil
}

// revokeToken ends with a new grant, as when the user signs in again, so that the load can go on.
func revokeToken(ctx context.Context, b *blow) (string, error) {
	refusals := b.Wire.Refusals()
	users := b.pickUsers()
	for _, user := range users {
		b.Credentials.Revoke(user)
	}
	refused := b.endure(ctx, refusals)
	renewed, err := b.rotate(ctx, users)
	switch {
	case err != nil:
		return "", err
	case len(renewed) < len(users):
		return "", fmt.Errorf("the token command gave the revoked token again")
	case refused == 0:
		return "", missed("no request carried a revoked token")
	}
	return fmt.Sprintf("tokens revoked: %d; requests refused: %d", len(users), refused), nil
}

func (b *blow) pickUsers() []int {
	users := b.Credentials.Users()
	return b.random.Perm(users)[:int(math.Ceil(b.share*float64(users)))]
}

func (b *blow) rotate(ctx context.Context, users []int) ([]func(), error) {
	var retire []func()
	for _, user := range users {
		refuse, err := b.Credentials.Rotate(ctx, user)
		if err != nil {
			return nil, err
		}
		if refuse != nil {
			retire = append(retire, refuse)
		}
	}
	return retire, nil
}
