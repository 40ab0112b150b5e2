package share

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"mcpgate/host/api"
	"mcpgate/host/database"
	"mcpgate/host/fault"
	"mcpgate/mcpcore"
)

const (
	maxGroups = 100
	// maxMembers is for all of an owner's groups together, those of invites included.
	maxMembers = 5000
)

var (
	// groupName has no colon, so it is never that of an invite's group.
	groupName = regexp.MustCompile(`^[\w.-]{1,64}$`)
	namespace = regexp.MustCompile(`^t_\w{1,32}$`)
)

func errNoGroup(name string) error {
	return fault.GroupNotFound.Errorf("you have made no group named %s; host.group.list shows yours, and host.group.create adds one", mcpcore.Quote(name))
}

// checkGroup refuses a name that host.group.create was not given.
func checkGroup(ctx context.Context, tx database.Session, owner, name string) error {
	if !groupName.MatchString(name) {
		return errNoGroup(name)
	}
	found, err := tx.Get(ctx, new(int), `SELECT 1 FROM share_groups WHERE owner = $1 AND name = $2`, owner, name)
	if err == nil && !found {
		return errNoGroup(name)
	}
	return err
}

func errNoTenant(field, name string) error {
	return fault.TenantNotFound.Errorf("%s is not a tenant's namespace; each finds its own, such as t_4kq8w2xz, with host.whoami", mcpcore.Quote(name)).With("field", field)
}

type createdGroup struct {
	named
	Created bool `json:"created"`
}

func (s *Service) createGroup(ctx context.Context, caller *api.Caller, args named) (createdGroup, error) {
	result := createdGroup{named: args}
	if !groupName.MatchString(args.Name) {
		return result, fault.ArgsInvalid.Errorf("%s is not a group's name; use up to 64 letters, digits, dots, hyphens and underscores", mcpcore.Quote(args.Name)).With("field", "name")
	}
	err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error {
		var names []string
		if err := tx.Select(ctx, &names, `SELECT name FROM share_groups WHERE owner = $1`, caller.Tenant); err != nil || slices.Contains(names, args.Name) {
			return err
		}
		if len(names) >= maxGroups {
			return fault.InvalidParams.Errorf("a tenant has at most %d groups; delete an empty one by calling host.group.remove without namespace", maxGroups).With("limit", maxGroups)
		}
		result.Created = true
		_, err := tx.Exec(ctx, `INSERT INTO share_groups (owner, name) VALUES ($1, $2)`, caller.Tenant, args.Name)
		return err
	})
	return result, err
}

type membership struct {
	named
	Namespace string `json:"namespace"`
}

func (m membership) check(caller *api.Caller) error {
	if !namespace.MatchString(m.Namespace) {
		return errNoTenant("namespace", m.Namespace)
	}
	return needAllTools(caller)
}

// insertMember reports whether the tenant is new to the group.
func insertMember(ctx context.Context, tx database.Session, owner, group, tenant string) (bool, error) {
	added, err := tx.Exec(ctx, `INSERT INTO members (owner, group_name, tenant) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, owner, group, tenant)
	if added == 0 {
		return false, err
	}
	var members int
	if _, err := tx.Get(ctx, &members, `SELECT count(*) FROM members WHERE owner = $1`, owner); err != nil || members <= maxMembers {
		return true, err
	}
	return false, fault.InvalidParams.Errorf("the groups of %s are full, with %d members in all; it can make room with host.group.remove", owner, maxMembers).With("limit", maxMembers)
}

type addedMember struct {
	membership
	Added bool `json:"added"`
}

func (s *Service) addMember(ctx context.Context, caller *api.Caller, args membership) (addedMember, error) {
	result := addedMember{membership: args}
	if err := args.check(caller); err != nil {
		return result, err
	}
	err := s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error {
		if err := checkGroup(ctx, tx, caller.Tenant, args.Name); err != nil {
			return err
		}
		found, err := tx.Get(ctx, new(int), `SELECT 1 FROM tenants WHERE id = $1`, args.Namespace)
		if err != nil {
			return err
		}
		if !found {
			return errNoTenant("namespace", args.Namespace)
		}
		result.Added, err = insertMember(ctx, tx, caller.Tenant, args.Name, args.Namespace)
		return err
	})
	return result, err
}

type removeArgs struct {
	named
	Namespace string `json:"namespace,omitzero"`
}

type removal struct {
	removeArgs
	Removed bool `json:"removed"`
}

func (s *Service) remove(ctx context.Context, caller *api.Caller, args removeArgs) (result removal, err error) {
	if result.removeArgs = args; args.Namespace == "" {
		return removal{args, true}, s.deleteGroup(ctx, caller, args.Name)
	}
	result.Removed, err = s.removeMember(ctx, caller, membership(args))
	return result, err
}

// deleteGroup takes only an empty one, so that a forgotten argument loses nothing. Its shares go, since a later group may have its name.
func (s *Service) deleteGroup(ctx context.Context, caller *api.Caller, name string) error {
	if err := needAllTools(caller); err != nil {
		return err
	}
	return s.DB.Write(ctx, caller.Tenant, func(tx database.Session) error {
		if err := checkGroup(ctx, tx, caller.Tenant, name); err != nil {
			return err
		}
		if hasMembers, _ := tx.Get(ctx, new(int), `SELECT 1 FROM members WHERE owner = $1 AND group_name = $2`, caller.Tenant, name); hasMembers { // a failure fails what follows
			return fault.ArgsInvalid.Errorf("the group %s has members; pass namespace to remove one, and leave it out to delete the group once it is empty", name).With("field", "namespace")
		}
		return execAll(ctx, tx, []any{caller.Tenant, name}, `DELETE FROM shares WHERE owner = $1 AND group_name = $2`, `DELETE FROM share_groups WHERE owner = $1 AND name = $2`)
	})
}

// removeMember takes an invite's group too.
func (s *Service) removeMember(ctx context.Context, caller *api.Caller, args membership) (wasMember bool, _ error) {
	if err := args.check(caller); err != nil {
		return false, err
	}
	if !groupName.MatchString(strings.TrimPrefix(args.Name, invitePrefix)) {
		return false, errNoGroup(args.Name)
	}
	err := s.write(ctx, caller.Tenant, func(tx database.Session) error {
		removed, err := tx.Exec(ctx, `DELETE FROM members WHERE owner = $1 AND group_name = $2 AND tenant = $3`, caller.Tenant, args.Name, args.Namespace)
		if wasMember = removed > 0; wasMember || err != nil || strings.HasPrefix(args.Name, invitePrefix) {
			return err
		}
		return checkGroup(ctx, tx, caller.Tenant, args.Name)
	})
	return wasMember, err
}

type leaveArgs struct {
	Owner string `json:"owner"`
}

type leftGroups struct {
	leaveArgs
	Left []string `json:"left"`
}

// leave ends the contact too, so that adding the caller again puts nothing in its list.
func (s *Service) leave(ctx context.Context, caller *api.Caller, args leaveArgs) (leftGroups, error) {
	result := leftGroups{leaveArgs: args}
	if !namespace.MatchString(args.Owner) {
		return result, errNoTenant("owner", args.Owner)
	}
	if err := needAllTools(caller); err != nil {
		return result, err
	}
	err := s.write(ctx, args.Owner, func(tx database.Session) error {
		if err := tx.Select(ctx, &result.Left, `DELETE FROM members WHERE owner = $1 AND tenant = $2 RETURNING group_name`, args.Owner, caller.Tenant); err != nil {
			return err
		}
		_, err := tx.Exec(ctx, `DELETE FROM contacts WHERE owner = $1 AND tenant = $2`, args.Owner, caller.Tenant)
		return err
	})
	slices.Sort(result.Left)
	return result, err
}

type group struct {
	named
	Members []string `json:"members"`
}

type groupList struct {
	Groups []group `json:"groups"`
}

func (s *Service) listGroups(ctx context.Context, caller *api.Caller, _ struct{}) (groupList, error) {
	groups, err := s.groupsOf(ctx, caller.Tenant)
	return groupList{groups}, err
}

func (s *Service) groupsOf(ctx context.Context, owner string) (groups []group, _ error) {
	members, err := s.collect(ctx, `SELECT group_name AS name, tenant AS item FROM members WHERE owner = $1
		UNION ALL SELECT name, '' FROM share_groups WHERE owner = $1`, owner)
	for _, name := range slices.Sorted(maps.Keys(members)) {
		groups = append(groups, group{named{name}, members[name]})
	}
	return groups, err
}

// collect runs a query of the columns name and item, and returns each name's items in order. An empty item is none.
func (s *Service) collect(ctx context.Context, query, owner string) (map[string][]string, error) {
	var rows []struct {
		Name string `db:"name"`
		Item string `db:"item"`
	}
	err := s.DB.Select(ctx, &rows, query, owner)
	byName := map[string][]string{}
	for _, r := range rows {
		byName[r.Name] = append(byName[r.Name], strings.Fields(r.Item)...)
	}
	for _, items := range byName {
		slices.Sort(items)
	}
	return byName, err
}
