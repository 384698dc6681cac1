"""The server's tables. docs/sync.md describes them for those who query them."""

VERSION = 1
# Erasing rewrites one shelf of pictures. More shelves would make that quicker, but each takes
# locks from a table that PostgreSQL sizes at 64 for each connection.
SHELVES = 64

_SHELF = "CREATE TABLE edge_reid.pictures_{0} PARTITION OF edge_reid.pictures FOR VALUES IN ({0});"

# A row's `change` is the last that touched it.
SCHEMA = f"""
CREATE SCHEMA IF NOT EXISTS edge_reid;
CREATE TABLE edge_reid.fleet (version integer NOT NULL, id uuid NOT NULL, head bigint NOT NULL);
CREATE TABLE edge_reid.changes (
    number bigint PRIMARY KEY,
    id uuid NOT NULL,
    time timestamptz NOT NULL DEFAULT now());
CREATE TABLE edge_reid.settings (
    name text PRIMARY KEY, revision bigint NOT NULL, value text COLLATE "C" NOT NULL);
CREATE TABLE edge_reid.models (
    digest bytea PRIMARY KEY,
    family text NOT NULL,
    target text NOT NULL,
    change bigint NOT NULL,
    file bytea NOT NULL);
CREATE TABLE edge_reid.identities (
    id uuid PRIMARY KEY,
    name text,
    revision bigint NOT NULL,
    merged_into uuid CHECK (merged_into < id),
    change bigint NOT NULL);
CREATE TABLE edge_reid.photos (
    id uuid PRIMARY KEY,
    identity uuid NOT NULL,
    shelf smallint NOT NULL,
    change bigint NOT NULL);
CREATE TABLE edge_reid.pictures (
    id uuid,
    shelf smallint,
    digest bytea NOT NULL,
    space text NOT NULL,
    crc bigint NOT NULL,
    jpeg bytea NOT NULL,
    codes bytea NOT NULL,
    PRIMARY KEY (id, shelf)) PARTITION BY LIST (shelf);
ALTER TABLE edge_reid.pictures ALTER jpeg SET STORAGE EXTERNAL, ALTER codes SET STORAGE EXTERNAL;
{"".join(map(_SHELF.format, range(SHELVES)))}
CREATE TABLE edge_reid.twins (
    first uuid, second uuid, change bigint NOT NULL, PRIMARY KEY (first, second));
CREATE TABLE edge_reid.sightings (
    id uuid PRIMARY KEY,
    time timestamptz NOT NULL,
    gate text NOT NULL,
    status text NOT NULL,
    identity uuid,
    name text,
    score double precision NOT NULL,
    revision bigint NOT NULL,
    change bigint NOT NULL);
CREATE INDEX ON edge_reid.identities (change);
CREATE INDEX ON edge_reid.identities (name);
CREATE INDEX ON edge_reid.photos (change);
CREATE INDEX ON edge_reid.photos (identity);
CREATE INDEX ON edge_reid.twins (change);
CREATE INDEX ON edge_reid.sightings (change);
CREATE INDEX ON edge_reid.sightings (time);
CREATE INDEX ON edge_reid.sightings (identity, time);

-- DELETE and VACUUM leave a row's bytes in the table's file, and TRUNCATE gives it a new file.
-- It runs as the owner, so that a gate's role needs no right to truncate.
CREATE FUNCTION edge_reid.erase(shelf smallint) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT has_table_privilege(session_user, 'edge_reid.photos', 'DELETE') THEN
        RAISE insufficient_privilege;
    END IF;
    LOCK TABLE ONLY edge_reid.pictures;
    EXECUTE format(
        'CREATE TEMPORARY TABLE kept AS SELECT * FROM edge_reid.pictures_%1$s AS picture
            WHERE EXISTS (SELECT FROM edge_reid.photos WHERE id = picture.id);
        TRUNCATE edge_reid.pictures_%1$s;
        INSERT INTO edge_reid.pictures_%1$s SELECT * FROM pg_temp.kept;
        DROP TABLE pg_temp.kept', shelf);
END $$;
"""
