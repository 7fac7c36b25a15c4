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
COMMENT ON TABLE public.kubernetes_objects IS 'kept by kubewake for route inventory of stream KUBEWAKE_fixture';
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'changed', 'c4cfb2db-f41c-42d1-9917-3d5e32449eea', '200', '{"data": {"v": "1"}, "kind": "ConfigMap", "metadata": {"uid": "c4cfb2db-f41c-42d1-9917-3d5e32449eea", "name": "changed", "namespace": "default", "resourceVersion": "200", "creationTimestamp": "2026-12-30T05:47:27Z"}, "apiVersion": "v1"}', '2026-12-30 05:47:28.145915+00', '\xd2136964febb2174ebec327839b56536062dc6728a1a40d7c4d07a584c529639', '/fixture/configmaps/default/1798609647443-000000000000002', NULL, 'added by a user');
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'gone', '3b4584b1-9eb5-400f-9e20-49c60785873a', '201', '{"data": {"v": "1"}, "kind": "ConfigMap", "metadata": {"uid": "3b4584b1-9eb5-400f-9e20-49c60785873a", "name": "gone", "namespace": "default", "resourceVersion": "201", "creationTimestamp": "2026-12-30T05:47:27Z"}, "apiVersion": "v1"}', '2026-12-30 05:47:28.145915+00', '\xdf0bc455b4d8613f35acb8dcf61ffc8bae6a4082c2f48911fb58cdb7c1d9421c', '/fixture/configmaps/default/1798609647443-000000000000003', NULL, 'added by a user');
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'quiet', 'b9c0b7d9-3667-4ecb-b492-54c842e19ec9', '198', '{"data": {"v": "1"}, "kind": "ConfigMap", "metadata": {"uid": "b9c0b7d9-3667-4ecb-b492-54c842e19ec9", "name": "quiet", "namespace": "default", "resourceVersion": "198", "creationTimestamp": "2026-12-30T05:47:27Z"}, "apiVersion": "v1"}', '2026-12-30 05:47:28.145915+00', '\x1d64ff314edf797bf6c14c7fe140e458b8145f296f791ca267e91e36072be771', '/fixture/configmaps/default/1798609647443-000000000000004', NULL, 'added by a user');
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'throttled', '07d95f6e-c724-4f32-9c6c-b97c6612e3e9', '202', '{"data": {"v": "2"}, "kind": "ConfigMap", "metadata": {"uid": "07d95f6e-c724-4f32-9c6c-b97c6612e3e9", "name": "throttled", "namespace": "default", "resourceVersion": "202", "creationTimestamp": "2026-12-30T05:47:27Z"}, "apiVersion": "v1"}', '2026-12-30 05:47:28.145915+00', '\x100636eff4e28824594b1a9b6becfb20310332b96f54895f7cf680e54d82200a', '/fixture/configmaps/default/1798609647443-000000000000007', NULL, 'added by a user');
INSERT INTO public.kubernetes_objects (cluster, source, namespace, name, uid, resource_version, object, updated_at, id, version, exact_name, note) VALUES ('fixture', 'configmaps', 'default', 'rejected', '964260db-ae6b-4b5a-aad3-10e4cd1da63a', '203', '{"data": {"v": "1"}, "kind": "ConfigMap", "metadata": {"uid": "964260db-ae6b-4b5a-aad3-10e4cd1da63a", "name": "rejected", "namespace": "default", "resourceVersion": "203", "creationTimestamp": "2026-12-30T05:47:28Z"}, "apiVersion": "v1"}', '2026-12-30 05:47:28.145915+00', '\x079efce7f16820d94f0e2dfa9ef305e6a26f9d6b60b435424b09a16611842bcc', '/fixture/configmaps/default/1798609647443-000000000000008', NULL, 'added by a user');
ALTER TABLE ONLY public.kubernetes_objects
    ADD CONSTRAINT kubernetes_objects_pkey PRIMARY KEY (id);
CREATE INDEX kubernetes_objects_source_namespace_idx ON public.kubernetes_objects USING btree (source, namespace);
