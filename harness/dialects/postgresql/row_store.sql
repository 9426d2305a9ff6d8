-- Lets the harness see, fail and hold each write of the code under replay, whatever its language or driver.
CREATE SCHEMA querywright;
CREATE SEQUENCE querywright.writes MINVALUE 0;
CREATE TABLE querywright.written (name text);
CREATE TABLE querywright.plan AS SELECT 0 AS fail, ''::text AS code, 0 AS hold;

CREATE FUNCTION querywright.on_write() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    number bigint;
BEGIN
    INSERT INTO querywright.written VALUES (TG_ARGV[0]);
    -- What a cascade or a trigger writes belongs to the statement that set it off.
    IF pg_trigger_depth() = 1 THEN
        number := nextval('querywright.writes');
        IF number = (SELECT fail FROM querywright.plan) THEN
            RAISE EXCEPTION 'Querywright made this write fail' USING ERRCODE = (SELECT code FROM querywright.plan);
        ELSIF number = (SELECT hold FROM querywright.plan) THEN
            PERFORM pg_advisory_xact_lock_shared(7170, 7170);
        END IF;
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    target regclass;
BEGIN
    FOR target IN SELECT relid FROM pg_stat_user_tables WHERE schemaname <> 'querywright'
        AND relid IN (SELECT oid FROM pg_class WHERE relkind IN ('r', 'p'))
        UNION SELECT oid FROM pg_class WHERE relkind = 'p'
    LOOP
        EXECUTE format(
            'CREATE TRIGGER querywright BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s '
            'EXECUTE FUNCTION querywright.on_write(%L)', target, coalesce(pg_partition_root(target), target)
        );
    END LOOP;
END $$;
