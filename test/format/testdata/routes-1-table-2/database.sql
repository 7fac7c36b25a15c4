SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.kubernetes_objects_kubewake_lease() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN RAISE 'the table has format 2, and this program writes format 1; upgrade it'; END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.kubernetes_objects (
    cluster text NOT NULL,
    source text NOT NULL,
    namespace text NOT NULL,
    name text NOT NULL,
    uid text NOT NULL,
    resource_version text NOT NULL,
    object jsonb NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    id bytea NOT NULL,
    version text NOT NULL,
    exact_name bytea,
    note text DEFAULT ''::text
);
COMMENT ON TABLE public.kubernetes_objects IS 'kept by kubewake for route inventory of stream KUBEWAKE_fixture (format 2)';
CREATE TABLE public.kubernetes_objects_kubewake_lease (
    name text NOT NULL,
    holder text NOT NULL,
    expires timestamp with time zone NOT NULL
);
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'changed', 'ebbf2f3a-5974-468e-a9e6-db6188b3f77d', '200', '{"data": {"v": "1"}, "kind": "ConfigMap", "metadata": {"uid": "ebbf2f3a-5974-468e-a9e6-db6188b3f77d", "name": "changed", "namespace": "default", "resourceVersion": "200", "creationTimestamp": "2026-12-30T05:49:53Z"}, "apiVersion": "v1"}', '2026-12-30 05:49:54.876114+00', '\xd2136964febb2174ebec327839b56536062dc6728a1a40d7c4d07a584c529639', '/fixture/configmaps/default/1798609794055-000000000000002', NULL, 'added by a user');
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'gone', 'a23b2e8a-0636-423a-ae2e-2e88357d0cd1', '201', '{"data": {"v": "1"}, "kind": "ConfigMap", "metadata": {"uid": "a23b2e8a-0636-423a-ae2e-2e88357d0cd1", "name": "gone", "namespace": "default", "resourceVersion": "201", "creationTimestamp": "2026-12-30T05:49:53Z"}, "apiVersion": "v1"}', '2026-12-30 05:49:54.876114+00', '\xdf0bc455b4d8613f35acb8dcf61ffc8bae6a4082c2f48911fb58cdb7c1d9421c', '/fixture/configmaps/default/1798609794055-000000000000003', NULL, 'added by a user');
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'quiet', '864e551d-0315-4c31-b2b5-abe4e1f75864', '198', '{"data": {"v": "1"}, "kind": "ConfigMap", "metadata": {"uid": "864e551d-0315-4c31-b2b5-abe4e1f75864", "name": "quiet", "namespace": "default", "resourceVersion": "198", "creationTimestamp": "2026-12-30T05:49:53Z"}, "apiVersion": "v1"}', '2026-12-30 05:49:54.876114+00', '\x1d64ff314edf797bf6c14c7fe140e458b8145f296f791ca267e91e36072be771', '/fixture/configmaps/default/1798609794055-000000000000004', NULL, 'added by a user');
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'throttled', '65ce0b7f-7813-4299-b9ed-4a079b59fe23', '202', '{"data": {"v": "2"}, "kind": "ConfigMap", "metadata": {"uid": "65ce0b7f-7813-4299-b9ed-4a079b59fe23", "name": "throttled", "namespace": "default", "resourceVersion": "202", "creationTimestamp": "2026-12-30T05:49:53Z"}, "apiVersion": "v1"}', '2026-12-30 05:49:54.876114+00', '\x100636eff4e28824594b1a9b6becfb20310332b96f54895f7cf680e54d82200a', '/fixture/configmaps/default/1798609794055-000000000000007', NULL, 'added by a user');
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'rejected', '70949971-a32d-45fe-9463-2c6483400449', '203', '{"data": {"v": "1"}, "kind": "ConfigMap", "metadata": {"uid": "70949971-a32d-45fe-9463-2c6483400449", "name": "rejected", "namespace": "default", "resourceVersion": "203", "creationTimestamp": "2026-12-30T05:49:54Z"}, "apiVersion": "v1"}', '2026-12-30 05:49:55.001068+00', '\x079efce7f16820d94f0e2dfa9ef305e6a26f9d6b60b435424b09a16611842bcc', '/fixture/configmaps/default/1798609794055-000000000000008', NULL, 'added by a user');
ALTER TABLE ONLY public.kubernetes_objects_kubewake_lease
    ADD CONSTRAINT kubernetes_objects_kubewake_lease_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.kubernetes_objects
    ADD CONSTRAINT kubernetes_objects_pkey PRIMARY KEY (id);
CREATE INDEX kubernetes_objects_source_namespace_idx ON public.kubernetes_objects USING btree (source, namespace);
CREATE TRIGGER kubewake_format BEFORE INSERT OR DELETE ON public.kubernetes_objects FOR EACH STATEMENT WHEN ((current_query() ~ '^(INSERT INTO "[^ ]*" [(]id, cluster, source, namespace, name, exact_name,|DELETE FROM "[^ ]*" WHERE (id = [$'']|cluster <> ALL))'::text)) EXECUTE FUNCTION public.kubernetes_objects_kubewake_lease();
